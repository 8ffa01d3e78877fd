"""Drive a reservoir with random letters, and measure how well past letters separate its states."""

import numpy as np

import xorcube as xc

LAG = 5
N_TRAIN = 2500

codes = np.random.default_rng(0).integers(4, size=5000)
letters = np.array(list("ACGT"))[codes]
one_hot = np.eye(4)[codes]
states = xc.StreamReservoir(dim=7, random_state=0).fit_transform(one_hot)

result = xc.state_space(states, labels=letters)
print(result)
xc.hypercube_plot(result, title="A reservoir, by its latest letter").savefig("reservoir.png")

# An older letter has little variance along the top components, but a linear readout recovers it.
# The readout is fitted on the first half of the states and evaluated on the second.
train_states, test_states = np.split(states[LAG:], [N_TRAIN])
test_letters = letters[N_TRAIN:-LAG]
readout = xc.RidgeReadout().fit(train_states, one_hot[:N_TRAIN])
for name, basis in [("top components", None), ("readout", readout.coef_)]:
    result = xc.state_space(test_states, labels=test_letters, basis=basis)
    print(f"Letter at lag {LAG}, along the {name}: separability {result.separability:.3f}")
xc.hypercube_plot(result, title=f"A reservoir, by its letter at lag {LAG}").savefig("readout.png")
