!> An episode's seed, purpose and parameters.
!> SPDX-License-Identifier: MIT
module drlcouple_episodes
  use, intrinsic :: iso_fortran_env, only: real64
  use, intrinsic :: iso_c_binding
  use drlcouple_c
  implicit none
  private
  public :: drlcouple_episode, copy_episode

  !> It has either a text or values. A number, or a boolean as 0 or 1, is a list of one value.
  type :: drlcouple_param
    character(:), allocatable :: name, text
    real(real64), allocatable :: values(:)
  end type

  !> Asking for a parameter of another kind, or for a missing one without a default, stops the
  !> program with a message.
  type :: drlcouple_episode
    integer :: seed = 0 !< 0 to 2**31 - 1
    character(:), allocatable :: purpose !< "train", "validate" or "test"
    type(drlcouple_param), allocatable :: params(:)
    type(c_ptr), pointer, private :: link => null() !< which is told what has been read
  contains
    procedure :: has, number, numbers, text
  end type

contains

  subroutine copy_episode(given, link, episode)
    type(c_episode), intent(in) :: given
    type(c_ptr), pointer, intent(in) :: link
    type(drlcouple_episode), intent(out) :: episode
    type(c_param), pointer :: params(:)
    real(c_double), pointer :: values(:)
    integer :: i
    episode%link => link
    episode%seed = given%seed
    episode%purpose = from_c(given%purpose)
    call c_f_pointer(given%params, params, [given%param_count])
    allocate (episode%params(size(params)))
    do i = 1, size(params)
      episode%params(i)%name = from_c(params(i)%name)
      if (c_associated(params(i)%text)) then
        episode%params(i)%text = from_c(params(i)%text)
      else
        call c_f_pointer(params(i)%values, values, [params(i)%count])
        episode%params(i)%values = values
      end if
    end do
  end subroutine

  !> The index of a parameter, or 0.
  integer function find(episode, name, required)
    class(drlcouple_episode), intent(in) :: episode
    character(*), intent(in) :: name
    logical, intent(in) :: required
    type(c_ptr) :: now_read
    if (associated(episode%link)) now_read = c_find_param(episode%link, to_c(name))
    if (allocated(episode%params)) then
      do find = 1, size(episode%params)
        if (episode%params(find)%name == name) return
      end do
    end if
    find = 0
    if (required) call refuse(name, "is missing")
  end function

  subroutine refuse(name, fault)
    character(*), intent(in) :: name, fault
    character(:), allocatable :: message
    message = "drlcouple: the episode's parameter '"//trim(name)//"' "//fault
    error stop message
  end subroutine

  logical function has(episode, name)
    class(drlcouple_episode), intent(in) :: episode
    character(*), intent(in) :: name
    has = find(episode, name, required=.false.) > 0
  end function

  function numbers(episode, name, default)
    class(drlcouple_episode), intent(in) :: episode
    character(*), intent(in) :: name
    real(real64), intent(in), optional :: default(:)
    real(real64), allocatable :: numbers(:)
    integer :: i
    i = find(episode, name, required=.not. present(default))
    if (i == 0) then
      numbers = default
    else
      if (allocated(episode%params(i)%text)) call refuse(name, "is a text, not a number")
      numbers = episode%params(i)%values
    end if
  end function

  real(real64) function number(episode, name, default)
    class(drlcouple_episode), intent(in) :: episode
    character(*), intent(in) :: name
    real(real64), intent(in), optional :: default
    if (find(episode, name, required=.not. present(default)) == 0) then
      number = default
      return
    end if
    associate (values => episode%numbers(name))
      if (size(values) /= 1) call refuse(name, "is a list, not a number")
      number = values(1)
    end associate
  end function

  function text(episode, name, default)
    class(drlcouple_episode), intent(in) :: episode
    character(*), intent(in) :: name
    character(*), intent(in), optional :: default
    character(:), allocatable :: text
    integer :: i
    i = find(episode, name, required=.not. present(default))
    if (i == 0) then
      text = default
    else
      if (.not. allocated(episode%params(i)%text)) call refuse(name, "is not a text")
      text = episode%params(i)%text
    end if
  end function

end module
