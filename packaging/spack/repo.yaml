repo:
  namespace: mpi_doctor
