/* The Stuart-Landau model of vortex shedding, with a force that can calm it:
 *
 *     dA/dt = (growth + i - |A|^2) A + force
 *
 * Left alone, the complex amplitude A circles at |A|^2 = growth.
 */
#include <complex.h>
#include <drlcouple.h>
#include <math.h>
#include <stdio.h>

static const double interval = 0.5;
enum { SUBSTEPS = 100 };

static double energy(double complex a) { return creal(a * conj(a)); }

static double complex advance(double complex a, double growth, double force) {
    for (int i = 0; i < SUBSTEPS; i++)
        a += interval / SUBSTEPS * ((growth + I - energy(a)) * a + force);
    return a;
}

int main(void) {
    const double low = -0.2, high = 0.2;
    drlcouple_link *link = drlcouple_new();
    drlcouple_box(link, "force", 0, NULL, &low, &high, 1);
    drlcouple_connect(link, NULL, interval);

    drlcouple_episode episode;
    while (drlcouple_next_episode(link, &episode) == DRLCOUPLE_OK) {
        const drlcouple_param *given = drlcouple_find_param(link, "growth");
        const double growth = given && given->count == 1 ? given->values[0] : 0.1;
        double complex a = sqrt(growth) * cexp(I * episode.seed); /* the seed picks the phase */
        for (;;) {
            const double amplitude[] = {creal(a), cimag(a)}, reward = -energy(a);
            drlcouple_signal(link, "amplitude", DRLCOUPLE_F64, 1, (size_t[]){2}, amplitude);
            drlcouple_signal(link, "reward", DRLCOUPLE_F64, 0, NULL, &reward);
            if (drlcouple_exchange(link, DRLCOUPLE_RUNNING) != DRLCOUPLE_OK) break;
            double force = 0;
            drlcouple_control(link, "force", DRLCOUPLE_F64, 0, NULL, &force);
            a = advance(a, growth, force);
        }
    }

    /* After one call fails all later ones do, so this is the only check that is needed. */
    if (drlcouple_message(link)) fprintf(stderr, "%s\n", drlcouple_message(link));
    return drlcouple_close(link, NULL) != DRLCOUPLE_OK;
}
