import numpy as np, tosa_explore as tx

window = tx.pool("max", np.arange(16).reshape(4, 4), kernel=3, stride=2, padding="SAME")
assert window.output.tolist() == [[10, 11], [14, 15]]
window.at(1, 1).save("same.svg")                        # or .png, .pdf, or an animated .gif
tx.conv(size=(224, 224), kernel=7, stride=2, padding=3).divisibility(repair=True).explore()

import keras

layers = [keras.layers.Conv2D(4, 3, 2, name="stem"), keras.layers.MaxPool2D(name="pool")]
result = tx.legalize(keras.Sequential([keras.Input((None, None, 3)), *layers]), shapes=[(1, 32, 32, 3)])
assert result.divisibility().sizes["width"].dividing == [29, 33]
assert result.reach("pool", (0, 0)).mask.sum() == 25
