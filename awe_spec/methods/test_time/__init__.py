"""Methods that adapt to one test image at a time, from random views of it."""
