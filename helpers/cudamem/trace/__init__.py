"""The X-ray: runs a kernel on the CPU, and counts what the hardware would."""
