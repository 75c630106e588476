//! Real applications get a verified fix, and no trial writes to their folder.

use crate::Place::Anywhere;
use crate::{cure, script};

#[test]
#[ignore = "needs LAMMPS, GROMACS and Quantum ESPRESSO"]
fn lammps_gromacs_and_quantum_espresso_are_cured_without_a_trace() {
    // No rank starts in the first run. Each program writes a file as soon as its own code runs.
    let printed = script(
        Anywhere,
        r#"mkdir case; cd case; export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
        echo 'units lj' > in.lj; echo 'a week of results' | tee log.lammps conf.gro > CRASH
        printf 'one\n1\n    1SOL     OW    1   0.100   0.100   0.100\n1 1 1\n' > in.gro; echo '&control' > pw.in
        sum() { find . -printf '%p %s %T@\n' -type f -exec cat {} + | sha256sum; }
        for program in 'lmp -in in.lj' 'gmx_mpi editconf -f in.gro -o conf.gro' 'pw.x -in pw.in'; do
            before=$(sum)
            OMPI_MCA_rmaps=absent PRTE_MCA_rmaps=absent doctor --verify -- $OMPI $program
            OMPI_MCA_pml=absent doctor --verify -- $OMPI $program
            [ "$(sum)" = "$before" ] && echo untouched
            $OMPI $program > /dev/null 2>&1; [ "$(sum)" = "$before" ] || echo "its own run writes"
        done"#,
    );
    printed.expect(&["status 1", "status 1", "untouched", "its own run writes"].repeat(3));
    for report in &printed.reports {
        cure(report);
        assert_eq!(report["case"]["trials"][0]["built_in"], false);
    }
}
