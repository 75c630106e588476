repo:
  namespace: mpi_doctor
  api: v2.0
