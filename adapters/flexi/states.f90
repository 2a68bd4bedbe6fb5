!> Start states: read once by FLEXI's own restart, then kept in memory.
!> SPDX-License-Identifier: GPL-3.0-or-later
module coupling_states
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use MOD_DG_Vars, only: U
  use MOD_Mesh_Vars, only: MeshFile, nGlobalElems, offsetElem
  use MOD_TestCase_Vars, only: A_ILF, HIT_Forcing, HIT_RMS, HIT_RMS_InitDone
  use coupling_options, only: path_length
  use coupling_ranks, only: refuse
  implicit none
  private
  public :: state, read_states, restore, perturb, write_state

  type :: state
    real(real64), allocatable :: solution(:, :, :, :, :)
    real(real64), allocatable :: history(:, :, :, :, :) !< the forcing's filtered u**2, if stored
  end type

contains

  subroutine read_states(files, states)
    character(path_length), intent(in) :: files(:)
    type(state), allocatable, intent(out) :: states(:)
    integer :: i
    allocate (states(size(files)))
    do i = 1, size(files)
      call read_state(files(i), states(i))
    end do
  end subroutine

  subroutine read_state(file, start)
    use MOD_HDF5_Input, only: CloseDataFile, DatasetExists, File_ID, OpenDataFile, ReadArray
    use MOD_Interpolation_Vars, only: NodeType
    use MOD_Restart, only: InitRestartFile, Restart
    use MOD_Restart_Vars, only: DoRestart, InterpolateSolution, N_Restart, nElems_Restart, &
                                NodeType_Restart
    character(path_length), intent(in) :: file
    type(state), intent(out) :: start
    logical :: has_history
    call InitRestartFile(file)
    if (nElems_Restart /= nGlobalElems) &
      call refuse(trim(file)//" has another number of elements than "//trim(MeshFile))
    DoRestart = .true.
    InterpolateSolution = N_Restart /= ubound(U, 2) .or. NodeType_Restart /= NodeType
    call Restart(doFlushFiles=.false.)
    start%solution = U

    if (InterpolateSolution .or. .not. HIT_Forcing) return
    call OpenDataFile(file, create=.false., single=.false., readOnly=.true.)
    call DatasetExists(File_ID, "HIT", has_history)
    if (has_history) then
      allocate (start%history, mold=HIT_RMS)
      call ReadArray("HIT", 5, shape(HIT_RMS), offsetElem, 5, RealArray=start%history)
    end if
    call CloseDataFile()
  end subroutine

  subroutine restore(start)
    type(state), intent(in) :: start
    U(:, :, :, :, :) = start%solution
    A_ILF = 0
    HIT_RMS_InitDone = allocated(start%history)
    if (HIT_RMS_InitDone) HIT_RMS(:, :, :, :, :) = start%history
  end subroutine

  !> Scale each value of momentum by a factor within 1 +- amplitude, at unchanged pressure. The
  !> factor follows from the seed and the value's place in the whole mesh.
  subroutine perturb(amplitude, seed)
    real(real64), intent(in) :: amplitude
    integer, intent(in) :: seed
    real(real64) :: momentum(3)
    integer(int64) :: place
    integer :: i, j, k, element
    if (amplitude == 0) return
    place = int(offsetElem, int64)*size(U(2:4, :, :, :, 1))
    do element = 1, size(U, 5)
      do k = 0, ubound(U, 4); do j = 0, ubound(U, 3); do i = 0, ubound(U, 2)
        associate (node => U(:, i, j, k, element))
          momentum = node(2:4)*(1 + amplitude*noise(seed, place + [0, 1, 2]))
          node(5) = node(5) + (sum(momentum**2) - sum(node(2:4)**2))/(2*node(1))
          node(2:4) = momentum
        end associate
        place = place + 3
      end do; end do; end do
    end do
  end subroutine

  !> Uniform in [-1, 1): a hash of shifts and multiplications on 31 bits, which cannot overflow.
  elemental real(real64) function noise(seed, place)
    integer, intent(in) :: seed
    integer(int64), intent(in) :: place
    integer(int64), parameter :: modulus = 2_int64**31
    integer(int64) :: bits
    integer :: round
    bits = modulo(place, modulus)
    do round = 1, 4
      bits = modulo((ieor(bits, shiftr(bits, 15)) + seed)*1103515245_int64, modulus)
    end do
    noise = 2*real(bits, real64)/modulus - 1
  end function

  !> Write the flow as FOLDER/flexi_State_TIME.h5, a state file like any other.
  subroutine write_state(folder)
    use MOD_HDF5_Output, only: WriteState
    use MOD_Output_Vars, only: ProjectName, WriteStateFiles
    use MOD_TimeDisc_Vars, only: t
    character(*), intent(in) :: folder
    character(len(ProjectName)) :: own_name
    if (len(folder//"/flexi_State_0000000.000000000.h5") > path_length) &
      call refuse("FLEXI takes paths of up to 255 characters, too few for the output in "//folder)
    own_name = ProjectName
    ProjectName = folder//"/flexi"
    WriteStateFiles = .true.
    call WriteState(trim(MeshFile), OutputTime=t, FutureTime=t, isErrorFile=.false.)
    WriteStateFiles = .false.
    ProjectName = own_name
  end subroutine

end module
