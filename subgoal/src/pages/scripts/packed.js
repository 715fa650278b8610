// Gives each node of each search its whole state again. See packed.rs.

for (const { nodes, notes } of data.searches.filter(Boolean)) {
  const facts = new Set();
  notes.forEach(({ gains, loses, unshown }, place) => {
    loses?.forEach((fact) => facts.delete(fact));
    gains?.forEach((fact) => facts.add(fact));
    Object.assign(nodes[place], { state: gains ? [...facts] : null, unshown });
  });
}

