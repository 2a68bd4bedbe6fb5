! link%signal and link%control for each kind. They take any rank, and the compiler packs and
! unpacks a slice that is not contiguous. `values` must not be a target here: gfortran 15 would
! then give transpose(u) the shape of u.

  subroutine signal_real64(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    real(real64), intent(in), contiguous :: values(..)
    integer, intent(out), optional :: stat
    call pass(link, c_signal, name, type_f64, values, stat)
  end subroutine

  subroutine signal_real32(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    real(real32), intent(in), contiguous :: values(..)
    integer, intent(out), optional :: stat
    call pass(link, c_signal, name, type_f32, values, stat)
  end subroutine

  subroutine signal_int64(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    integer(int64), intent(in), contiguous :: values(..)
    integer, intent(out), optional :: stat
    call pass(link, c_signal, name, type_i64, values, stat)
  end subroutine

  subroutine signal_int32(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    integer(int32), intent(in), contiguous :: values(..)
    integer, intent(out), optional :: stat
    call pass(link, c_signal, name, type_i32, values, stat)
  end subroutine

  subroutine signal_int16(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    integer(int16), intent(in), contiguous :: values(..)
    integer, intent(out), optional :: stat
    call pass(link, c_signal, name, type_i16, values, stat)
  end subroutine

  subroutine signal_int8(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    integer(int8), intent(in), contiguous :: values(..)
    integer, intent(out), optional :: stat
    call pass(link, c_signal, name, type_i8, values, stat)
  end subroutine

  subroutine control_real64(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    real(real64), intent(inout), contiguous :: values(..)
    integer, intent(out), optional :: stat
    call pass(link, c_control, name, type_f64, values, stat)
  end subroutine

  subroutine control_real32(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    real(real32), intent(inout), contiguous :: values(..)
    integer, intent(out), optional :: stat
    call pass(link, c_control, name, type_f32, values, stat)
  end subroutine

  subroutine control_int64(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    integer(int64), intent(inout), contiguous :: values(..)
    integer, intent(out), optional :: stat
    call pass(link, c_control, name, type_i64, values, stat)
  end subroutine

  subroutine control_int32(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    integer(int32), intent(inout), contiguous :: values(..)
    integer, intent(out), optional :: stat
    call pass(link, c_control, name, type_i32, values, stat)
  end subroutine

  ! The bits of the kinds below are the compiler's own, so they are sent as converted copies.

  subroutine signal_logical(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    logical, intent(in), contiguous :: values(..)
    integer, intent(out), optional :: stat
    logical, allocatable :: flat(:)
    allocate (flat(size(values)))
    call flatten(values, flat, storage_size(flat))
    call pass(link, c_signal, name, type_bool, values, stat, merge(1_int8, 0_int8, flat))
  end subroutine

  subroutine signal_bool(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    logical(c_bool), intent(in), contiguous :: values(..)
    integer, intent(out), optional :: stat
    logical(c_bool), allocatable :: flat(:)
    allocate (flat(size(values)))
    call flatten(values, flat, storage_size(flat))
    call pass(link, c_signal, name, type_bool, values, stat, merge(1_int8, 0_int8, flat))
  end subroutine

#ifdef HAS_REAL128
  subroutine signal_real128(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    real(real128), intent(in), contiguous :: values(..)
    integer, intent(out), optional :: stat
    real(real128), allocatable :: flat(:)
    allocate (flat(size(values)))
    call flatten(values, flat, storage_size(flat))
    call pass(link, c_signal, name, type_f64, values, stat, real(flat, real64))
  end subroutine
#endif
