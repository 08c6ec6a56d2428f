"""Keras, fed by Python code that TensorFlow runs on threads of its own. Expect: input-bound."""

import keras
import numpy as np


class Clips(keras.utils.PyDataset):
    def __len__(self):
        return 10**5

    def __getitem__(self, index):
        sum(range(10**7))  # the fault
        return np.ones((4, 8)), np.ones((4, 1))


model = keras.Sequential([keras.layers.Dense(1)])
model.compile("sgd", "mse")
ready = keras.callbacks.LambdaCallback(on_train_batch_end=lambda *_, **__: print("ready", flush=True))
model.fit(Clips(), verbose=0, callbacks=[ready])
