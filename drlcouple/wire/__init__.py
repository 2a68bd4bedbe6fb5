"""The protocol, and the solver's end of it. This loads only numpy, pyzmq and msgpack."""
