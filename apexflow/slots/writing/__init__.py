"""The three layers that propose changes. The cycle and the tick share them."""
