!> A solver that does no work: it sends as many values as its argument says, again and again.
program sender
  use, intrinsic :: iso_fortran_env, only: real64
  use drlcouple
  implicit none

  type(drlcouple_link) :: link
  type(drlcouple_episode) :: episode
  real(real64), allocatable :: values(:)
  real(real64) :: jet
  character(20) :: argument
  integer :: count, i

  call get_command_argument(1, argument)
  read (argument, *) count
  allocate (values(count))
  do i = 1, count
    values(i) = i - 1
  end do

  call link%box("jet", -1.0, 1.0)
  call link%connect()
  do while (link%next_episode(episode))
    do
      call link%signal("values", values)
      call link%signal("reward", 1.0_real64)
      if (.not. link%exchange()) exit
      call link%control("jet", jet)
    end do
  end do
  call link%close()
end program
