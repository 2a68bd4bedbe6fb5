# The compiler that built the module: make's own default is f77.
ifeq ($(origin FC),default)
FC = gfortran
endif

all: c fortran

c: sender.c
	$(CC) -O2 -o $@ $< $$(pkg-config --cflags --libs drlcouple)

fortran: sender.f90
	$(FC) -O2 -o $@ $< $$(pkg-config --cflags --libs drlcouple-fortran)
