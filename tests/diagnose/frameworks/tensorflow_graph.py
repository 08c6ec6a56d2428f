"""TensorFlow, fed inside its graph by a slow pipeline that no Python stack shows. Expect: unclear."""

import itertools

import tensorflow as tf

images = iter(tf.data.Dataset.range(10**6).map(lambda _: tf.sort(tf.random.normal([10**6]))[:8]))
step = tf.function(lambda: tf.reduce_sum(next(images)))
for count in itertools.count():
    step()
    if count == 3:
        print("ready", flush=True)
