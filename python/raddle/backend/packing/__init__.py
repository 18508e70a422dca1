"""Makes a venv's or a conda's folder into layers that run anywhere, each of which is shipped by itself."""
