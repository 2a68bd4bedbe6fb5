!> FLEXI as a drlcouple solver: each element's solution out, its Smagorinsky coefficient in.
!> SPDX-License-Identifier: GPL-3.0-or-later
program drlcouple_flexi
  use, intrinsic :: iso_fortran_env, only: real64
  use MOD_DG_Vars, only: U
  use MOD_EddyVisc_Vars, only: uncoupled_cs => CS
  use MOD_Flexi, only: FinalizeFlexi
  use MOD_Mesh_Vars, only: Elem_xGP, nGlobalElems
  use MOD_TimeDisc_Vars, only: t
  use drlcouple, only: drlcouple_episode
  use coupling_options
  use coupling_ranks
  use coupling_states
  use coupling_stepping
  implicit none

  type(options) :: given
  type(state), allocatable :: train(:), validate(:), test(:)
  type(drlcouple_episode) :: episode
  real(real64), allocatable :: position(:, :, :, :, :)
  integer :: chosen

  call start_ranks()
  call read_options(given)
  call start_flexi(given%parameter_file)
  call check_settings()
  call read_states(given%train, train)
  call read_states(given%validate, validate)
  call read_states(given%test, test)
  position = gathered(Elem_xGP)

  if (uncoupled_cs < 0 .or. uncoupled_cs > given%max_cs) then
    call link%box("cs", 0.0_real64, given%max_cs, shape=[nGlobalElems])
  else
    call link%box("cs", 0.0_real64, given%max_cs, shape=[nGlobalElems], neutral=uncoupled_cs)
  end if
  call link%connect(interval, params=["perturbation"])
  do while (link%next_episode(episode))
    if (episode%purpose == "validate" .and. size(validate) > 0) then
      call play(validate(by_seed(size(validate))))
    else if (size(test) == 0) then
      if (episode%purpose == "test" .and. size(train) == 1) &
        call refuse("a test episode needs a state of its own: give --test")
      chosen = link%pick_start(size(train))
      call play(train(chosen))
    else if (episode%purpose == "test") then
      chosen = link%pick_start(size(test), held_out=size(test))
      call play(test(chosen))
    else
      call play(train(by_seed(size(train))))
    end if
  end do
  call link%close()
  call FinalizeFlexi()
  call finish_ranks()

contains

  pure integer function by_seed(count)
    integer, intent(in) :: count
    by_seed = 1 + modulo(episode%seed, count)
  end function

  subroutine play(start)
    type(state), intent(in) :: start
    real(real64) :: cs(nGlobalElems)
    logical :: diverged
    integer :: i
    call restore(start)
    call perturb(episode%number("perturbation", default=0.0_real64), episode%seed)
    call rewind_clock()
    diverged = .false.
    do
      call link%signal("solution", gathered(U))
      call link%signal("position", position)
      call link%signal("time", t)
      do i = 1, size(given%signals)
        call link%signal(given%signals(i)%name, given%signals(i)%values)
      end do
      if (.not. link%exchange(diverged=diverged)) exit
      call link%control("cs", cs)
      call set_coefficients(cs)
      call advance(diverged)
    end do
    if (episode%has("output")) call write_state(episode%text("output"))
  end subroutine

end program
