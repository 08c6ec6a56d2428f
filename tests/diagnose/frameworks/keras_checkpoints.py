"""Keras saves at every step. Expect: io-bound."""

import keras
import numpy as np

model = keras.Sequential([keras.layers.Dense(8), keras.layers.Dense(1)])
model.compile("sgd", "mse")
ready = keras.callbacks.LambdaCallback(on_train_batch_end=lambda *_, **__: print("ready", flush=True))
saving = keras.callbacks.ModelCheckpoint("model.keras", save_freq=1)
model.fit(np.ones((10**6, 8)), np.ones(10**6), verbose=0, callbacks=[ready, saving])  # the fault
