# Paths are relative to data/fathomnet-2026/ in the workspace.
name: fathomnet-2026
task: detection
slug: fathomnet-2026
images: images
train: train_dataset.json
test: test_dataset.json
external_views: true
