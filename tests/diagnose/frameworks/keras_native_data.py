"""Keras, fed by a slow tf.data pipeline. Expect: input-bound."""

import keras
import tensorflow as tf

images = tf.data.Dataset.range(10**6).map(lambda _: tf.sort(tf.random.normal([10**6]))[:8])
model = keras.Sequential([keras.layers.Dense(1)])
model.compile("sgd", "mse")
ready = keras.callbacks.LambdaCallback(on_train_batch_end=lambda *_, **__: print("ready", flush=True))
model.fit(images.map(lambda image: (image, 1.0)).batch(1), verbose=0, callbacks=[ready])  # the fault
