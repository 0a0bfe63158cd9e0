"""Reading a built dataset: samples, epochs, and its transforms at serving time."""
