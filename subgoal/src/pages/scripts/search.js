
// One search, as the view has it.

followers.push((before) => {
  const search = data.searches[view.search];
  byId("search").hidden = !search?.nodes.length;
  if (byId("search").hidden) {
    byId("reason").replaceChildren();
    return byId("summary").replaceChildren("The search stopped before it evaluated anything.");
  }
  if (view.search !== before.search) {
    showAnswer(search);
    showPlan(search);
    showTree(search);
    drawGraph(search);
  }
  if (view.search !== before.search || view.state !== before.state) {
    showState(search);
    showObjects();
    markSelectedNode();
    markCurrent(byId("plan"), search.nodes[view.state].on_plan ? view.state : -1);
  }
});

// The pictures are drawn in pixels. A phone's height changes as it scrolls, which is no reason to draw again.
let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== drawnWidth && !byId("search").hidden) showState(data.searches[view.search]);
  drawnWidth = innerWidth;
});
