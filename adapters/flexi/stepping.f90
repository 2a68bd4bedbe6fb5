!> FLEXI's time loop, one control interval at a time. It takes the steps that stock flexi takes.
!> SPDX-License-Identifier: GPL-3.0-or-later
module coupling_stepping
  use, intrinsic :: iso_fortran_env, only: real64
  use MOD_Analyze_Vars, only: interval => analyze_dt
  use MOD_TimeDisc_Vars, only: CurrentStage, dt, t, tAnalyze
  use coupling_ranks, only: refuse
  implicit none
  private
  public :: interval, check_settings, rewind_clock, set_coefficients, advance

contains

  !> Refuse what stock flexi's loop would act on and this one would silently ignore.
  subroutine check_settings()
    use MOD_BaseFlow_Vars, only: doBaseFlow
    use MOD_EddyVisc_Vars, only: eddyViscType, VanDriest
    use MOD_Overintegration_Vars, only: OverintegrationType
    use MOD_TimeDisc_Vars, only: dt_dynmin, nCalcTimeStepMax, TimeDiscType
    if (eddyViscType /= 1) call refuse("the control is Smagorinsky's Cs: set eddyViscType = 1")
    if (VanDriest) call refuse("van Driest damping is not supported: set VanDriest = F")
    if (doBaseFlow) call refuse("a base flow is not supported: set doBaseFlow = F")
    if (OverintegrationType /= 0) call refuse("OverintegrationType is not supported")
    if (TimeDiscType == "ESDIRK") call refuse("TimeDiscMethod must be an explicit one")
    if (dt_dynmin > 0) call refuse("dtmin is not supported")
    if (nCalcTimeStepMax /= 1) call refuse("NCalcTimeStepMax must be 1")
    if (.not. interval > 0) call refuse("Analyze_dt is the control interval, and must be positive")
  end subroutine

  subroutine rewind_clock()
    t = 0
    tAnalyze = 0
    dt = huge(dt) ! tells the forcing that no step has been taken
    CurrentStage = 1
  end subroutine

  !> `cs` has a value for every element of the mesh.
  subroutine set_coefficients(cs)
    use MOD_EddyVisc_Vars, only: damp, DeltaS
    use MOD_Mesh_Vars, only: nElems, offsetElem
    real(real64), intent(in) :: cs(:)
    integer :: element
    do element = 1, nElems
      damp(:, :, :, :, element) = (cs(offsetElem + element)*DeltaS(element))**2
    end do
  end subroutine

  subroutine advance(diverged)
    use MOD_CalcTimeStep, only: CalcTimeStep
    use MOD_DG, only: DGTimeDerivative_weakForm
    use MOD_TimeDisc_Vars, only: dt_kill
    use MOD_TimeStep, only: TimeStep
    logical, intent(out) :: diverged !< the same on every rank
    logical :: last
    integer :: fault
    ! The first step's limit depends on the eddy viscosity, and so on the first control.
    if (dt == huge(dt)) call DGTimeDerivative_weakForm(t)
    tAnalyze = tAnalyze + interval
    last = .false.
    do while (.not. last)
      dt = CalcTimeStep(fault)
      diverged = fault /= 0 .or. .not. dt > max(dt_kill, 0.0_real64)
      if (diverged) return
      last = (tAnalyze - t) - dt < dt/100 ! stretch a step rather than leave a sliver
      if (last) dt = tAnalyze - t
      call TimeStep(t)
      t = t + dt
    end do
    ! Stock flexi does this for its analysis, and it moves the forcing's time filter on.
    call DGTimeDerivative_weakForm(t)
  end subroutine

end module
