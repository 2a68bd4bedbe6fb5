!> All that differs between a FLEXI with MPI and one without.
!> SPDX-License-Identifier: GPL-3.0-or-later
module coupling_ranks
  use, intrinsic :: iso_fortran_env, only: error_unit, int8, real64
  use drlcouple, only: drlcouple_link, drlcouple_sleep
  use MOD_Flexi, only: InitFlexi
#ifdef USE_MPI
  use mpi_f08
#endif
  implicit none
  private
  public :: link, start_ranks, start_flexi, finish_ranks, gathered, refuse

  type(drlcouple_link) :: link
  integer :: my_rank = 0, rank_count = 1

contains

  subroutine start_ranks()
    character(16) :: text
    integer :: launched, status
#ifdef USE_MPI
    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, my_rank)
    call MPI_Comm_size(MPI_COMM_WORLD, rank_count)
    call link%share(my_rank == 0, broadcast)
#endif
    ! Under a foreign mpiexec each process would take itself for a whole solver.
    call get_environment_variable("DRLCOUPLE_RANKS", text)
    read (text, *, iostat=status) launched
    if (status /= 0) return
    if (launched /= rank_count) call refuse("solver.ranks is "//trim(text)//", but this FLEXI "// &
                                            "has no MPI, or another one than mpiexec's")
  end subroutine

  subroutine start_flexi(parameter_file)
    character(255), intent(in) :: parameter_file
#ifdef USE_MPI
    call InitFlexi(1, [parameter_file], MPI_COMM_WORLD)
#else
    call InitFlexi(1, [parameter_file])
#endif
  end subroutine

  subroutine finish_ranks()
#ifdef USE_MPI
    call MPI_Finalize()
#endif
  end subroutine

  !> Give up, for a reason that every rank has found alike.
  subroutine refuse(reason)
    character(*), intent(in) :: reason
    if (my_rank == 0) write (error_unit, "(2a)") "drlcouple-flexi: ", reason
    call link%close(reason)
    call finish_ranks()
    stop 1
  end subroutine

  !> A nodal field of all elements on the root, and of none elsewhere. FLEXI gives each rank the
  !> next stretch of the mesh file's elements, so the order is the file's on any number of ranks.
  function gathered(own) result(whole)
    real(real64), intent(in), contiguous :: own(:, :, :, :, :)
    real(real64), allocatable :: whole(:, :, :, :, :)
#ifdef USE_MPI
    integer :: counts(rank_count), nodal, i
    counts = 0
    nodal = size(own(:, :, :, :, 1))
    call MPI_Gather(size(own), 1, MPI_INTEGER, counts, 1, MPI_INTEGER, 0, MPI_COMM_WORLD)
    allocate (whole(size(own, 1), size(own, 2), size(own, 3), size(own, 4), sum(counts)/nodal))
    call MPI_Gatherv(own, size(own), MPI_DOUBLE_PRECISION, whole, counts, &
                     [(sum(counts(:i - 1)), i=1, rank_count)], MPI_DOUBLE_PRECISION, 0, &
                     MPI_COMM_WORLD)
#else
    whole = own
#endif
  end function

#ifdef USE_MPI
  !> MPI_Bcast would spin for as long as the server learns.
  subroutine broadcast(bytes)
    integer(int8), intent(inout), contiguous, asynchronous :: bytes(:)
    type(MPI_Request) :: request
    real(real64) :: start
    logical :: done
    start = MPI_Wtime()
    call MPI_Ibcast(bytes, size(bytes), MPI_BYTE, 0, MPI_COMM_WORLD, request)
    do
      call MPI_Test(request, done, MPI_STATUS_IGNORE)
      if (done) exit
      call drlcouple_sleep(waited=MPI_Wtime() - start)
    end do
  end subroutine
#endif

end module
