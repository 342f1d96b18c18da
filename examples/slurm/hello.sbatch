#!/usr/bin/env bash
# Submit from the project's folder, which every node must see: sbatch examples/slurm/hello.sbatch
#SBATCH --job-name=ringwire-hello
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=5

# Start node itself: npx and npm run close the descriptor that Slurm passes.
srun --mpi=pmi2 node dist/examples/hello.js
