wake: wake.c
	$(CC) -O2 -o $@ $< $$(pkg-config --cflags --libs drlcouple) -lm
