"""What a sensor leaves in a frame besides the scene: levels, a colour mosaic, a black border, or no picture at all."""
