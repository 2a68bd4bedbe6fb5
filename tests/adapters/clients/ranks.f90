!> ranks.c in Fortran.
module sharing
  use, intrinsic :: iso_fortran_env, only: int8
  use mpi_f08
  use drlcouple, only: drlcouple_sleep
  implicit none
contains
  subroutine broadcast(bytes)
    integer(int8), intent(inout), contiguous, asynchronous :: bytes(:)
    type(MPI_Request) :: request
    double precision :: start
    logical :: done
    start = MPI_Wtime()
    call MPI_Ibcast(bytes, size(bytes), MPI_BYTE, 0, MPI_COMM_WORLD, request)
    do
      call MPI_Test(request, done, MPI_STATUS_IGNORE)
      if (done) exit
      call drlcouple_sleep(waited=MPI_Wtime() - start)
    end do
  end subroutine
end module

program ranks
  use, intrinsic :: iso_fortran_env, only: real64
  use drlcouple
  use sharing
  implicit none

  type(drlcouple_link) :: link
  type(drlcouple_episode) :: episode
  real(real64) :: own(3), told(3, 2)
  integer :: rank, stat

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call link%share(rank == 0, broadcast)
  call link%box("jet", -1.0, 1.0)
  call link%connect(stat=stat)
  do while (link%next_episode(episode, stat))
    own = [real(episode%seed, real64), episode%number("re"), 0.0_real64]
    do
      call MPI_Gather(own, 3, MPI_DOUBLE_PRECISION, told, 3, MPI_DOUBLE_PRECISION, 0, &
                      MPI_COMM_WORLD)
      if (rank == 0) call link%signal(merge("    ", "told", episode%has("mistake")), told, stat)
      if (.not. link%exchange(stat=stat)) exit
      call link%control("jet", own(3))
    end do
  end do
  if (stat /= 0) print "(a, i0, 2a)", "rank ", rank, " heard: ", link%message()
  call link%close()
  call MPI_Finalize()
end program
