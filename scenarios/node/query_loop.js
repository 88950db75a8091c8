const { farAway, visit } = require("./_far");

const TITLE = "One query for each post";
const WATCH = "The loop is idle, yet each request is slow. The banner says n-plus-one, and Routes has the line.";
const ROLE = "problem";
const PARTNER = "one-query";
const PARAMETERS = { seconds: [1, 6, 25], posts: [10, 25, 100] };

/** @type {Scenario} */
async function run(lab, { seconds, posts }) {
  const query = await farAway(lab, 15);
  async function feed() {
    const authors = [];
    for (let post = 0; post < posts; post++) {
      authors.push(...(await query([`author${post}`]))); // a round trip each
    }
    return authors;
  }
  return visit(lab, seconds, "/feed", feed);
}

module.exports = { run };
