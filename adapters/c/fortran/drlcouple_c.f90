!> drlcouple.h as Fortran sees it. Solvers use the module drlcouple instead.
!> SPDX-License-Identifier: MIT
module drlcouple_c
  use, intrinsic :: iso_c_binding
  implicit none

  integer, parameter :: max_rank = 15

  enum, bind(c)
    enumerator :: drlcouple_ok = 0, drlcouple_over = 1
    enumerator :: drlcouple_error_usage = -1, drlcouple_error_link = -2
    enumerator :: drlcouple_error_refused = -3, drlcouple_error_protocol = -4
    enumerator :: drlcouple_error_memory = -5
  end enum

  enum, bind(c)
    enumerator :: type_f64, type_f32, type_i64, type_i32, type_u8, type_i16, type_i8
    enumerator :: type_u64, type_u32, type_u16, type_bool
  end enum

  enum, bind(c)
    enumerator :: end_running, end_terminated, end_truncated, end_diverged
  end enum

  type, bind(c) :: c_param
    type(c_ptr) :: name, text, values
    integer(c_size_t) :: count
  end type

  type, bind(c) :: c_episode
    integer(c_int) :: seed
    type(c_ptr) :: purpose, params
    integer(c_size_t) :: param_count
  end type

  interface
    subroutine drlcouple_sleep(waited) bind(c)
      import
      real(c_double), value :: waited
    end subroutine

    type(c_ptr) function c_new() bind(c, name="drlcouple_new")
      import
    end function

    integer(c_int) function c_share(link, is_root, broadcast, context) &
        bind(c, name="drlcouple_share")
      import
      type(c_ptr), value :: link, context
      integer(c_int), value :: is_root
      type(c_funptr), value :: broadcast
    end function

    integer(c_int) function c_box(link, name, rank, shape, low, high, bounds) &
        bind(c, name="drlcouple_box")
      import
      type(c_ptr), value :: link
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: rank
      integer(c_size_t), intent(in) :: shape(*)
      real(c_double), intent(in) :: low(*), high(*)
      integer(c_size_t), value :: bounds
    end function

    integer(c_int) function c_choice(link, name, rank, shape, n) bind(c, name="drlcouple_choice")
      import
      type(c_ptr), value :: link
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: rank, n
      integer(c_size_t), intent(in) :: shape(*)
    end function

    integer(c_int) function c_neutral(link, name, values, count) bind(c, name="drlcouple_neutral")
      import
      type(c_ptr), value :: link
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), intent(in) :: values(*)
      integer(c_size_t), value :: count
    end function

    integer(c_int) function c_params(link, names, count) bind(c, name="drlcouple_params")
      import
      type(c_ptr), value :: link
      type(c_ptr), intent(in) :: names(*)
      integer(c_size_t), value :: count
    end function

    type(c_ptr) function c_find_param(link, name) bind(c, name="drlcouple_find_param")
      import
      type(c_ptr), value :: link
      character(kind=c_char), intent(in) :: name(*)
    end function

    integer(c_int) function c_pick_start(link, count, held_out) bind(c, name="drlcouple_pick_start")
      import
      type(c_ptr), value :: link
      integer(c_int), value :: count, held_out
    end function

    integer(c_int) function c_connect(link, server, interval) bind(c, name="drlcouple_connect")
      import
      type(c_ptr), value :: link
      character(kind=c_char), intent(in) :: server(*)
      real(c_double), value :: interval
    end function

    integer(c_int) function c_next_episode(link, episode) bind(c, name="drlcouple_next_episode")
      import
      type(c_ptr), value :: link
      type(c_episode), intent(out) :: episode
    end function

    integer(c_int) function c_signal(link, name, type, rank, shape, values) &
        bind(c, name="drlcouple_signal")
      import
      type(c_ptr), value :: link, values
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: type, rank
      integer(c_size_t), intent(in) :: shape(*)
    end function

    integer(c_int) function c_exchange(link, end) bind(c, name="drlcouple_exchange")
      import
      type(c_ptr), value :: link
      integer(c_int), value :: end
    end function

    integer(c_int) function c_control(link, name, type, rank, shape, values) &
        bind(c, name="drlcouple_control")
      import
      type(c_ptr), value :: link, values
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: type, rank
      integer(c_size_t), intent(in) :: shape(*)
    end function

    type(c_ptr) function c_message(link) bind(c, name="drlcouple_message")
      import
      type(c_ptr), value :: link
    end function

    integer(c_int) function c_close(link, error) bind(c, name="drlcouple_close")
      import
      type(c_ptr), value :: link
      character(kind=c_char), intent(in) :: error(*)
    end function

    integer(c_int) function c_leave(link, reason) bind(c, name="drlcouple_leave")
      import
      type(c_ptr), value :: link
      character(kind=c_char), intent(in) :: reason(*)
    end function

    integer(c_size_t) function c_strlen(text) bind(c, name="strlen")
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  !> An absent text becomes an empty one, which the library treats as NULL.
  function to_c(text)
    character(*), intent(in), optional :: text
    character(:), allocatable :: to_c
    to_c = c_null_char
    if (present(text)) to_c = trim(text)//c_null_char
  end function

  function from_c(address) result(text)
    type(c_ptr), intent(in) :: address
    character(:), allocatable :: text
    character(kind=c_char), pointer :: characters(:)
    text = ""
    if (.not. c_associated(address)) return
    call c_f_pointer(address, characters, [c_strlen(address)])
    text = transfer(characters, repeat(" ", size(characters)))
  end function

end module
