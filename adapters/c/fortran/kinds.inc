! link%signal and link%control for each kind. They take any rank, and the compiler packs and
! unpacks a slice that is not contiguous.

  subroutine signal_real64(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    real(real64), intent(in), contiguous, target :: values(..)
    integer, intent(out), optional :: stat
    call pass(link, c_signal, name, type_f64, values, c_loc(values), stat)
  end subroutine

  subroutine signal_real32(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    real(real32), intent(in), contiguous, target :: values(..)
    integer, intent(out), optional :: stat
    call pass(link, c_signal, name, type_f32, values, c_loc(values), stat)
  end subroutine

  subroutine signal_int64(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    integer(int64), intent(in), contiguous, target :: values(..)
    integer, intent(out), optional :: stat
    call pass(link, c_signal, name, type_i64, values, c_loc(values), stat)
  end subroutine

  subroutine signal_int32(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    integer(int32), intent(in), contiguous, target :: values(..)
    integer, intent(out), optional :: stat
    call pass(link, c_signal, name, type_i32, values, c_loc(values), stat)
  end subroutine

  subroutine control_real64(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    real(real64), intent(inout), contiguous, target :: values(..)
    integer, intent(out), optional :: stat
    call pass(link, c_control, name, type_f64, values, c_loc(values), stat)
  end subroutine

  subroutine control_real32(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    real(real32), intent(inout), contiguous, target :: values(..)
    integer, intent(out), optional :: stat
    call pass(link, c_control, name, type_f32, values, c_loc(values), stat)
  end subroutine

  subroutine control_int64(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    integer(int64), intent(inout), contiguous, target :: values(..)
    integer, intent(out), optional :: stat
    call pass(link, c_control, name, type_i64, values, c_loc(values), stat)
  end subroutine

  subroutine control_int32(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    integer(int32), intent(inout), contiguous, target :: values(..)
    integer, intent(out), optional :: stat
    call pass(link, c_control, name, type_i32, values, c_loc(values), stat)
  end subroutine

  ! The protocol lacks the kinds below, so they are sent as converted copies.

  subroutine signal_int16(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    integer(int16), intent(in), contiguous, target :: values(..)
    integer, intent(out), optional :: stat
    integer(int16), pointer :: flat(:)
    integer(int64), allocatable, target :: sent(:)
    call c_f_pointer(c_loc(values), flat, [size(values)])
    allocate (sent, source=int(flat, int64))
    call pass(link, c_signal, name, type_i64, values, c_loc(sent), stat)
  end subroutine

  subroutine signal_int8(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    integer(int8), intent(in), contiguous, target :: values(..)
    integer, intent(out), optional :: stat
    integer(int8), pointer :: flat(:)
    integer(int64), allocatable, target :: sent(:)
    call c_f_pointer(c_loc(values), flat, [size(values)])
    allocate (sent, source=int(flat, int64))
    call pass(link, c_signal, name, type_i64, values, c_loc(sent), stat)
  end subroutine

  subroutine signal_logical(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    logical, intent(in), contiguous, target :: values(..)
    integer, intent(out), optional :: stat
    logical, pointer :: flat(:)
    integer(int8), allocatable, target :: sent(:)
    call c_f_pointer(c_loc(values), flat, [size(values)])
    allocate (sent, source=merge(1_int8, 0_int8, flat))
    call pass(link, c_signal, name, type_u8, values, c_loc(sent), stat)
  end subroutine

  subroutine signal_bool(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    logical(c_bool), intent(in), contiguous, target :: values(..)
    integer, intent(out), optional :: stat
    logical(c_bool), pointer :: flat(:)
    integer(int8), allocatable, target :: sent(:)
    call c_f_pointer(c_loc(values), flat, [size(values)])
    allocate (sent, source=merge(1_int8, 0_int8, flat))
    call pass(link, c_signal, name, type_u8, values, c_loc(sent), stat)
  end subroutine

#ifdef HAS_REAL128
  subroutine signal_real128(link, name, values, stat)
    class(drlcouple_link), intent(inout) :: link
    character(*), intent(in) :: name
    real(real128), intent(in), contiguous, target :: values(..)
    integer, intent(out), optional :: stat
    real(real128), pointer :: flat(:)
    real(real64), allocatable, target :: sent(:)
    call c_f_pointer(c_loc(values), flat, [size(values)])
    allocate (sent, source=real(flat, real64))
    call pass(link, c_signal, name, type_f64, values, c_loc(sent), stat)
  end subroutine
#endif
