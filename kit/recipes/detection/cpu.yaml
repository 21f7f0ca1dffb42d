# Small, open models and sizes, for a laptop. The method stays that of the recipes before it.
detector: facebook/detr-resnet-50

# Training proposals only add looser boxes around the labels, so a small input is enough.
train_propose: {input_size: 320}

classifier:
  backbone: facebook/dinov2-small
  crop_size: 84
  lora:
    modules: [q_proj, k_proj, v_proj, o_proj, fc1, fc2]
