import numpy as np
import torch
from transformers import Dinov2Model

import subgoal

# At this side no interpolation is needed, which the two libraries do differently.
SIDE = 518


def test_the_encoder_agrees_with_transformers():
    image = np.kron(np.random.default_rng(0).integers(0, 256, (7, 7, 3)), np.ones((74, 74, 1))).astype(np.uint8)
    encoder = subgoal.Encoder(size=SIDE)
    colours = (torch.tensor(image) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    with torch.no_grad():
        output = Dinov2Model.from_pretrained(encoder.model)(colours.permute(2, 0, 1)[None], output_hidden_states=True)
    patches = output.hidden_states[encoder.layers][0, 1:]
    weights = torch.nn.functional.layer_norm(patches, patches.shape[1:], eps=1e-6).softmax(0)
    down, across = np.mgrid[-1:1:37j, -1:1:37j].reshape(2, -1)
    expected = (weights.numpy().T @ np.stack([across, down], 1)).ravel()
    assert np.abs(encoder.encode({"top": image}).features - expected).max() < 0.02 * np.abs(expected).max()
