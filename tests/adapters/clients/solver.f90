!> solver.c in Fortran.
program solver
  use, intrinsic :: iso_c_binding, only: c_bool, c_int
  use, intrinsic :: iso_fortran_env
  use, intrinsic :: ieee_arithmetic, only: ieee_positive_inf, ieee_value
  use drlcouple
  implicit none

  interface
    integer(c_int) function allocations() bind(c)
      import
    end function
    subroutine interrupt_often() bind(c)
    end subroutine
  end interface

  type(drlcouple_link) :: link
  type(drlcouple_episode) :: episode
  character(32) :: what
  integer :: stat

  call get_command_argument(1, what)
  if (what == "interrupted") call interrupt_often()
  if (what == "no-mesh") call fail("no mesh in caf"//char(233)//"/")
  call declare()
  if (what == "early-exchange") call exchange_once()
  if (what == "declaring") then
    call link%connect(interval=0.025_real64, stat=stat, params=["play", "re  "])
  else
    call link%connect(interval=0.025_real64, stat=stat)
  end if
  if (stat /= 0) then
    write (error_unit, "(a)") link%message()
    call link%close()
    stop -stat
  end if
  do while (link%next_episode(episode))
    what = episode%text("play", "echo")
    if (what == "restart") then
      call link%close(reason="the mesh moves")
      exit
    end if
    call play()
    if (what == "quit") exit
  end do
  call link%close()
  if (episode%has("never")) error stop "an episode did not outlive its link"

contains

  subroutine declare()
    real(real64) :: high(3, 2)
    real :: most
    high = reshape([1, 2, 3, 4, 5, 6], [3, 2])
    most = merge(ieee_value(most, ieee_positive_inf), 0.5, what == "open-bound")
    if (what == "unfit-bounds") call link%box("jet", -1.0_real64, high, shape=[2, 3])
    call link%box("jet", -1.0_real64, high)
    if (what == "unfit-neutral") call link%choice("mode", 3, neutral=3)
    if (what == "declaring") then
      call link%box("gain", 0.0, most, neutral=0.25)
      call link%choice("mode", 3, neutral=1)
      call link%choice("valves", 300, shape=[2], neutral=[7, 299])
      return
    end if
    call link%box(merge("jet ", "gain", what == "same-control"), 0.0, most)
    call link%choice("mode", merge(1, 3, what == "one-option"))
    call link%choice("valves", 300, shape=[2])
  end subroutine

  subroutine give_arrays()
    real(real64) :: field(0:3, 3, 2), empty(3, 0)
    integer :: i
    field = reshape([(i, i=0, 23)], shape(field))
    call link%signal("field", field)
    call link%signal("transposed", transpose(field(:, :, 1)))
    call link%signal("slice", field(3:0:-2, ::2, :))
    call link%signal("single", [0.5, -1.5, 2.25])
    call link%signal("swapped", [1.0_real128, -2.0_real128])
    call link%signal("integers", [-1, 0, huge(0)])
    call link%signal("short", [-300_int16, 300_int16])
    call link%signal("mask", field(0:2, 1, 1) < 0.5 .or. field(0:2, 1, 1) > 1.5)
    call link%signal("empty", empty)
    call link%signal("count", 2_int64**40)
    call link%signal("drag", 3.25_real64)
  end subroutine

  subroutine give_kinds()
    integer(int8) :: bytes(3, 2) = reshape(int([1, -2, 3, -4, 5, -6], int8), [3, 2])
    call link%signal("bytes", bytes(::2, :))
    call link%signal("flag", .true._c_bool)
    call link%signal("deep", reshape([1.0, 2.0], [2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]))
  end subroutine

  subroutine give_starts()
    integer :: picks(10), i
    do i = 1, 9
      picks(i) = link%pick_start(i)
    end do
    picks(10) = link%pick_start(5, held_out=3)
    call link%signal("picks", picks - 1)
  end subroutine

  subroutine give_params()
    character(:), allocatable :: text
    integer :: i
    text = episode%purpose//episode%text("label")
    call link%signal("seed", int(episode%seed, int64))
    call link%signal("purpose", [(ichar(text(i:i), int64), i=1, len(text))])
    call link%signal("numbers", [episode%number("re"), episode%number("shift", 7.0_real64), &
                                 episode%number("on"), episode%number("absent", 7.0_real64)])
    call link%signal("list", episode%numbers("list"))
  end subroutine

  subroutine give_large()
    real(real64), allocatable :: large(:)
    integer :: i
    allocate (large(2000000))
    do i = 1, size(large)
      large(i) = i - 1
    end do
    call link%signal("large", large)
  end subroutine

  subroutine echo()
    real(real64) :: jet(3, 2), wide(6, 2), crossed(2, 3)
    real(real64), allocatable :: untouched(:)
    real :: gain
    integer :: mode
    integer(int64) :: valves(2)
    mode = 0
    if (what == "unknown-control") call link%control("jets", jet)
    if (what == "transposed-control") call link%control("jet", crossed)
    if (what == "integer-box") call link%control("gain", mode)
    if (what == "same-signal") call link%signal("step", mode)
    if (what == "late-control") call link%choice("late", 2)
    if (what == "huge-signal") then
      allocate (untouched(2**27 + 1))
      call link%signal("huge", untouched)
    end if
    if (what == "allocations") then
      call link%control("jet", jet)
    else
      call link%control("jet", wide(::2, :))
      jet = wide(::2, :)
    end if
    call link%control("gain", gain)
    call link%control("mode", mode)
    call link%control("valves", valves)
    call link%signal("jet", jet)
    call link%signal("gain", real(gain, real64))
    call link%signal("mode", int(mode, int64))
    call link%signal("valves", valves)
  end subroutine

  logical function exchange(step)
    integer, intent(in) :: step
    call link%signal("step", int(step, int64))
    if (step > 0) call echo()
    if (what == "allocations") call link%signal("allocations", allocations())
    exchange = link%exchange(terminated=step > 0 .and. what == "terminated", &
                             truncated=step > 0 .and. what == "truncated", &
                             diverged=step > 0 .and. what == "diverged")
  end function

  subroutine exchange_once()
    if (link%exchange()) return
  end subroutine

  subroutine fail(error)
    character(*), intent(in) :: error
    call link%close(error)
    stop 1
  end subroutine

  subroutine play()
    logical :: running
    integer :: step
    if (what == "arrays") call give_arrays()
    if (what == "kinds") call give_kinds()
    if (what == "params") call give_params()
    if (what == "large") call give_large()
    if (what == "starts") call give_starts()
    if (any(what == ["arrays", "starts", "kinds ", "params", "large "])) then
      call exchange_once()
      return
    end if
    running = exchange(0)
    if (what == "fail") call fail("the pressure solver stalled")
    if (what == "compute") read (*, *)
    if (what == "leave" .or. what == "quit") return
    step = 0
    do while (running)
      step = step + 1
      running = exchange(step)
    end do
    if (exchange(-1)) error stop "an episode went on after its end"
  end subroutine

end program
