"""A convolutional network in mixed precision. Expect: healthy."""

import torch
from torch import nn
from turns import steps

layers = [layer for _ in range(8) for layer in (nn.Conv2d(256, 256, 3, padding=1), nn.BatchNorm2d(256), nn.ReLU())]
model = nn.Sequential(nn.Conv2d(3, 256, 7, 4), *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, 10))
model = model.cuda().to(memory_format=torch.channels_last)
optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9)
images, labels = torch.randn(128, 3, 224, 224, device="cuda"), torch.randint(10, (128,), device="cuda")
for _ in steps():
    with torch.autocast("cuda", torch.bfloat16):
        loss = nn.functional.cross_entropy(model(images), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
