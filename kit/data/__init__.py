"""Competition files, images and the Kaggle client."""
