!> A rod with cold ends that heats itself faster than it can conduct the heat away:
!>
!>     dT/dt = d2T/dx2 + reaction T - T**3 + heating,   0 < x < pi
!>
!> For reaction > 1 the state T = 0 is unstable. Two heaters, which can also cool, must hold it.
program rod
  use, intrinsic :: iso_fortran_env, only: real64
  use drlcouple
  implicit none

  integer, parameter :: cells = 32, substeps = 50
  real(real64), parameter :: interval = 0.2_real64, dx = acos(-1.0_real64)/cells
  type(drlcouple_link) :: link
  type(drlcouple_episode) :: episode
  real(real64) :: x(0:cells), temperature(0:cells), heaters(2), reaction, phase
  integer :: i

  x = [(i*dx, i=0, cells)]
  call link%box("heaters", -2.0, 2.0, shape=[2])
  call link%connect(interval)

  do while (link%next_episode(episode))
    reaction = episode%number("reaction", default=2.0_real64)
    phase = episode%seed
    temperature = cos(phase)*sin(x) + sin(phase)*sin(2*x)
    do
      call link%signal("probes", temperature(4::8))
      call link%signal("reward", -sum(temperature**2)/cells)
      if (.not. link%exchange()) exit
      call link%control("heaters", heaters)
      call advance()
    end do
  end do
  call link%close()

contains

  subroutine advance()
    real(real64) :: heating(cells - 1), diffusion(cells - 1)
    integer :: step
    associate (t => temperature(1:cells - 1), place => x(1:cells - 1))
      heating = heaters(1)*exp(-4*(place - 1)**2) + heaters(2)*exp(-4*(place - 2)**2)
      do step = 1, substeps
        diffusion = (temperature(:cells - 2) - 2*t + temperature(2:))/dx**2
        t = t + interval/substeps*(diffusion + reaction*t - t**3 + heating)
      end do
    end associate
  end subroutine

end program
