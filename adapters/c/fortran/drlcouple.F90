!> The solver's end of the drlcouple protocol. drlcouple.h says what holds before and after each
!> call. Shapes here are Fortran's: u(3, n) reaches the task as an array of shape (n, 3).
!>
!> A call that fails says goodbye, prints its message and stops the program, unless it is given
!> `stat`. That is then 0 or a negative drlcouple_error_* code, and `message` has the reason.
!> SPDX-License-Identifier: MIT

#if defined(__GFC_REAL_16__) || defined(__INTEL_COMPILER)
#define HAS_REAL128
#endif

module drlcouple
  use, intrinsic :: iso_fortran_env, only: error_unit, int8, int16, int32, int64, real32, real64, &
                                           real128
  use, intrinsic :: iso_c_binding
  use drlcouple_c
  use drlcouple_episodes
  implicit none
  private
  public :: drlcouple_link, drlcouple_episode, drlcouple_broadcast, drlcouple_sleep
  public :: drlcouple_error_usage, drlcouple_error_link, drlcouple_error_refused, &
            drlcouple_error_protocol, drlcouple_error_memory

  abstract interface
    !> Copy the root's bytes into every other rank's, as MPI_Bcast does.
    subroutine drlcouple_broadcast(bytes)
      import :: int8
      integer(int8), intent(inout), contiguous, asynchronous :: bytes(:)
    end subroutine
  end interface

  !> Gives a procedure an address that C can hand back.
  type :: broadcaster
    procedure(drlcouple_broadcast), pointer, nopass :: broadcast => null()
  end type

  type :: drlcouple_link
    private
    type(c_ptr) :: handle = c_null_ptr
    !> The handle as episodes see it. They may outlive the link, so this is never deallocated.
    type(c_ptr), pointer :: lent => null()
    type(broadcaster), pointer :: sharing => null()
  contains
    procedure :: share, choice, connect, next_episode, pick_start, exchange, message, close
    generic :: box => box_real64, box_real32
    generic :: signal => signal_real64, signal_real32, signal_int64, signal_int32, signal_int16, &
                         signal_int8, signal_logical, signal_bool
    generic :: control => control_real64, control_real32, control_int64, control_int32
    procedure, private :: box_real64, box_real32
    procedure, private :: signal_real64, signal_real32, signal_int64, signal_int32, signal_int16, &
                          signal_int8, signal_logical, signal_bool
    procedure, private :: control_real64, control_real32, control_int64, control_int32
#ifdef HAS_REAL128
    generic :: signal => signal_real128
    procedure, private :: signal_real128
#endif
  end type

contains

  type(c_ptr) function handle(link)
    class(drlcouple_link), intent(inout) :: link
    if (.not. c_associated(link%handle)) link%handle = c_new()
    handle = link%handle
  end function

  subroutine report(link, status, stat)
    class(drlcouple_link), intent(inout) :: link
    integer(c_int), intent(in) :: status
    integer, intent(out), optional :: stat
    if (present(stat)) then
      stat = min(status, drlcouple_ok)
    else if (status < drlcouple_ok) then
      write (error_unit, "(2a)") "drlcouple: ", link%message()
      call link%close()
      stop 1
    end if
  end subroutine

  !> What went wrong, or "" if no call has failed.
  function message(link)
    class(drlcouple_link), intent(in) :: link
    character(:), allocatable :: message
    message = ""
    if (c_associated(link%handle)) message = from_c(c_message(link%handle))
  end function

  !> For a parallel solver: only the root talks, and connect, next_episode and exchange become
  !> collective.
  subroutine share(link, is_root, broadcast, stat)
    class(drlcouple_link), intent(inout) :: link
    logical, intent(in) :: is_root
    procedure(drlcouple_broadcast) :: broadcast
    integer, intent(out), optional :: stat
    integer(c_int) :: status
    if (.not. associated(link%sharing)) allocate (link%sharing)
    link%sharing%broadcast => broadcast
    status = c_share(handle(link), merge(1, 0, is_root), c_funloc(relay), c_loc(link%sharing))
    call report(link, status, stat)
  end subroutine

  subroutine relay(data, size, context) bind(c, name="drlcouple_fortran_relay")
    type(c_ptr), value :: data, context
    integer(c_size_t), value :: size
    type(broadcaster), pointer :: sharing
    integer(int8), pointer, contiguous :: bytes(:)
    call c_f_pointer(context, sharing)
    call c_f_pointer(data, bytes, [size])
    call sharing%broadcast(bytes)
  end subroutine

  !> Declare a continuous control. Each bound is a scalar or an array of the control's shape, which
  !> defaults to theirs. So is `neutral`, the value that means no control.
  subroutine box_real64(link, name, low, high, shape, stat, neutral)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    real(real64), intent(in), contiguous :: low(..), high(..)
    integer, intent(in), optional :: shape(:)
    integer, intent(out), optional :: stat
    real(real64), intent(in), optional, contiguous :: neutral(..)
    real(real64), allocatable :: lows(:), highs(:), neutrals(:)
    integer, allocatable :: declared(:)
    integer :: axis
    allocate (lows(size(low)), highs(size(high)))
    call flatten(low, lows, storage_size(lows))
    call flatten(high, highs, storage_size(highs))
    call declare_box(link, name, lows, highs, &
                     [(size(low, axis), axis=1, rank(low))], &
                     [(size(high, axis), axis=1, rank(high))], shape, declared, stat)
    if (.not. present(neutral)) return
    allocate (neutrals(size(neutral)))
    call flatten(neutral, neutrals, storage_size(neutrals))
    call declare_neutral(link, name, neutrals, &
                         [(size(neutral, axis), axis=1, rank(neutral))], declared, stat)
  end subroutine

  subroutine box_real32(link, name, low, high, shape, stat, neutral)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    real(real32), intent(in), contiguous :: low(..), high(..)
    integer, intent(in), optional :: shape(:)
    integer, intent(out), optional :: stat
    real(real32), intent(in), optional, contiguous :: neutral(..)
    real(real32), allocatable :: lows(:), highs(:), neutrals(:)
    integer, allocatable :: declared(:)
    integer :: axis
    allocate (lows(size(low)), highs(size(high)))
    call flatten(low, lows, storage_size(lows))
    call flatten(high, highs, storage_size(highs))
    call declare_box(link, name, real(lows, real64), real(highs, real64), &
                     [(size(low, axis), axis=1, rank(low))], &
                     [(size(high, axis), axis=1, rank(high))], shape, declared, stat)
    if (.not. present(neutral)) return
    allocate (neutrals(size(neutral)))
    call flatten(neutral, neutrals, storage_size(neutrals))
    call declare_neutral(link, name, real(neutrals, real64), &
                         [(size(neutral, axis), axis=1, rank(neutral))], declared, stat)
  end subroutine

  subroutine declare_box(link, name, low, high, low_shape, high_shape, given_shape, shape, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    real(real64), intent(in) :: low(:), high(:)
    integer, intent(in) :: low_shape(:), high_shape(:)
    integer, intent(in), optional :: given_shape(:)
    integer, allocatable, intent(out) :: shape(:)
    integer, intent(out), optional :: stat
    integer(c_int) :: status
    integer :: bounds
    if (present(given_shape)) then
      allocate (shape, source=given_shape)
    else if (size(low_shape) > 0) then
      allocate (shape, source=low_shape)
    else
      allocate (shape, source=high_shape)
    end if
    ! Bounds that do not fit are passed as none, so that the library reports them.
    bounds = 0
    if (fits(low_shape, shape) .and. fits(high_shape, shape)) bounds = max(size(low), size(high))
    status = c_box(handle(link), to_c(name), size(shape), c_order(shape), &
                   reshape(low, [bounds], pad=low), reshape(high, [bounds], pad=high), &
                   int(bounds, c_size_t))
    call report(link, status, stat)
  end subroutine

  subroutine declare_neutral(link, name, values, values_shape, shape, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    real(real64), intent(in) :: values(:)
    integer, intent(in) :: values_shape(:), shape(:)
    integer, intent(out), optional :: stat
    integer(c_int) :: status
    status = c_neutral(handle(link), to_c(name), values, &
                       int(merge(size(values), 0, fits(values_shape, shape)), c_size_t))
    call report(link, status, stat)
  end subroutine

  pure logical function fits(bound_shape, shape)
    integer, intent(in) :: bound_shape(:), shape(:)
    fits = size(bound_shape) == 0
    if (size(bound_shape) == size(shape)) fits = all(bound_shape == shape)
  end function

  pure function c_order(shape)
    integer, intent(in) :: shape(:)
    integer(c_size_t) :: c_order(size(shape))
    c_order = shape(size(shape):1:-1)
  end function

  !> Declare a discrete control, each value of which is one of 0 ... n - 1. `neutral` is the
  !> option that means no control: a scalar, or an array of the control's shape.
  subroutine choice(link, name, n, shape, stat, neutral)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    integer, intent(in) :: n
    integer, intent(in), optional :: shape(:)
    integer, intent(out), optional :: stat
    integer, intent(in), optional, contiguous :: neutral(..)
    integer, allocatable :: declared(:), neutrals(:)
    integer(c_int) :: status
    integer :: axis
    allocate (declared(0))
    if (present(shape)) declared = shape
    status = c_choice(handle(link), to_c(name), size(declared), c_order(declared), n)
    call report(link, status, stat)
    if (.not. present(neutral)) return
    allocate (neutrals(size(neutral)))
    call flatten(neutral, neutrals, storage_size(neutrals))
    call declare_neutral(link, name, real(neutrals, real64), &
                         [(size(neutral, axis), axis=1, rank(neutral))], declared, stat)
  end subroutine

  !> `interval` is the simulated time between controls. `server` is the connection file; by default
  !> $DRLCOUPLE_SERVER names it. `params` names all the parameters that the solver can read.
  subroutine connect(link, interval, server, stat, params)
    class(drlcouple_link), intent(inout) :: link
    real(real64), intent(in), optional :: interval
    character(*), intent(in), optional :: server
    integer, intent(out), optional :: stat
    character(*), intent(in), optional :: params(:)
    real(c_double) :: time
    integer(c_int) :: status
    if (present(params)) call list_params(link, params)
    time = 0
    if (present(interval)) time = interval
    status = c_connect(handle(link), to_c(server), time)
    call report(link, status, stat)
  end subroutine

  !> A failure stays with the link, so the next call reports it.
  subroutine list_params(link, params)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: params(:)
    character(len(params) + 1), target :: names(size(params))
    type(c_ptr) :: addresses(size(params))
    integer(c_int) :: reported_later
    integer :: i
    do i = 1, size(params)
      names(i) = to_c(params(i))
      addresses(i) = c_loc(names(i))
    end do
    reported_later = c_params(handle(link), addresses, size(params, kind=c_size_t))
  end subroutine

  !> Begin the next episode. False when the run is over.
  logical function next_episode(link, episode, stat)
    class(drlcouple_link), intent(inout) :: link
    type(drlcouple_episode), intent(out) :: episode
    integer, intent(out), optional :: stat
    type(c_episode) :: given
    integer(c_int) :: status
    status = c_next_episode(handle(link), given)
    call report(link, status, stat)
    next_episode = status == drlcouple_ok
    if (.not. associated(link%lent)) allocate (link%lent)
    link%lent = link%handle
    if (next_episode) call copy_episode(given, link%lent, episode)
  end function

  !> Which of `count` stored start states the episode plays, from 1. Test episodes play the last
  !> `held_out` in turn, by default a quarter rounded up, and the others never do.
  integer function pick_start(link, count, held_out)
    class(drlcouple_link), intent(inout) :: link
    integer, intent(in) :: count
    integer, intent(in), optional :: held_out
    integer(c_int) :: held
    held = 0
    if (present(held_out)) held = held_out
    pick_start = 1 + c_pick_start(handle(link), count, held)
  end function

  !> Send the signals. True when controls have come, false when the episode is over.
  logical function exchange(link, terminated, truncated, diverged, stat)
    class(drlcouple_link), intent(inout) :: link
    logical, intent(in), optional :: terminated, truncated, diverged
    integer, intent(out), optional :: stat
    integer(c_int) :: end, status
    end = end_running
    if (present(truncated)) end = merge(end_truncated, end, truncated)
    if (present(terminated)) end = merge(end_terminated, end, terminated)
    if (present(diverged)) end = merge(end_diverged, end, diverged)
    status = c_exchange(handle(link), end)
    call report(link, status, stat)
    exchange = status == drlcouple_ok
  end function

  !> Say goodbye. With `error`, which is delivered even before connecting, the solver has failed.
  !> Otherwise `reason` may say why it leaves, such as why it cannot reset.
  subroutine close(link, error, reason)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in), optional :: error, reason
    integer(c_int) :: reported_before
    if (to_c(error) == c_null_char) then
      reported_before = c_leave(handle(link), to_c(reason))
    else
      reported_before = c_close(handle(link), to_c(error))
    end if
    link%handle = c_null_ptr
    if (associated(link%lent)) link%lent = c_null_ptr
    if (associated(link%sharing)) deallocate (link%sharing)
  end subroutine

  !> Copy a contiguous array, whose values have `bits` bits each, into a flat one of its type.
  subroutine flatten(values, flat, bits)
    type(*), intent(in), target :: values(..)
    type(*), target :: flat(..)
    integer, intent(in) :: bits
    integer(int8), pointer :: from(:), to(:)
    call c_f_pointer(c_loc(values), from, [size(values, kind=int64)*(bits/8)])
    call c_f_pointer(c_loc(flat), to, shape(from, int64))
    to = from
  end subroutine

  !> Hand c_signal or c_control a contiguous array, or a `converted` copy under that array's shape.
  !> This runs at every step, so it keeps to the stack.
  subroutine pass(link, c_call, name, type, values, stat, converted)
    class(drlcouple_link), intent(inout) :: link
    procedure(c_signal) :: c_call
    character(*), intent(in) :: name
    integer(c_int), intent(in) :: type
    type(*), target :: values(..)
    integer, intent(out), optional :: stat
    type(*), intent(in), optional, target :: converted(..)
    character(len_trim(name) + 1) :: c_name
    integer(c_size_t) :: sizes(max_rank)
    type(c_ptr) :: address
    integer(c_int) :: status
    integer :: axis
    c_name = name
    c_name(len(c_name):) = c_null_char
    do axis = 1, rank(values)
      sizes(rank(values) + 1 - axis) = size(values, axis, c_size_t)
    end do
    address = c_loc(values)
    if (present(converted)) address = c_loc(converted)
    status = c_call(handle(link), c_name, type, rank(values), sizes, address)
    call report(link, status, stat)
  end subroutine

#include "kinds.inc"

end module
