"""Publishing images, and deploying them."""
