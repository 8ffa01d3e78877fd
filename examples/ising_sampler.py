"""Sample two p-bit circuits, an AND gate and an 8x8 Ising model, and plot their state spaces."""

import numpy as np

import xorcube as xc

rng = np.random.default_rng(0)


def run_gibbs_sampler(couplings, biases, n_sweeps=2000, n_chains=4):
    """Update one p-bit at a time. Return a list of chains of shape (n_sweeps, n_pbits)."""
    n_pbits = len(biases)
    spins = rng.choice([-1, 1], size=(n_chains, n_pbits))
    chains = np.empty((n_chains, n_sweeps, n_pbits), np.int8)
    for sweep in range(n_sweeps):
        for bit, thresholds in enumerate(rng.uniform(-1, 1, (n_pbits, n_chains))):
            activation = np.tanh(spins @ couplings[bit] + biases[bit])
            spins[:, bit] = np.where(activation > thresholds, 1, -1)
        chains[:, sweep] = spins
    return list(chains)


# In the four ground states, the third bit is the AND of the first two.
gate_couplings = 0.6 * np.array([[0, -1, 2], [-1, 0, 2], [2, 2, 0]])
gate_chains = run_gibbs_sampler(gate_couplings, biases=[0.6, 0.6, -1.2])
xc.hypercube_plot(gate_chains, title="An AND gate of three p-bits").savefig("and_gate.png")

ring_adjacency = np.roll(np.eye(8), 1, axis=0) + np.roll(np.eye(8), -1, axis=0)
torus_adjacency = np.kron(ring_adjacency, np.eye(8)) + np.kron(np.eye(8), ring_adjacency)
magnet_chains = run_gibbs_sampler(0.36 * torus_adjacency, biases=np.zeros(64))
first_row_chains = [chain[:, :8] for chain in magnet_chains]
xc.hypercube_plot(first_row_chains, title="One row of the magnet").savefig("magnet_row.png")

result = xc.state_space(magnet_chains)
print(result)
xc.hypercube_plot(result, title="An 8x8 Ising magnet near its transition").savefig("magnet.png")
