const { farAway, visit } = require("./_far");

const TITLE = "One query for all posts";
const WATCH = "The same rows in one round trip. Routes shows a small part of the time.";
const ROLE = "fix";
const PARTNER = "query-loop";
const PARAMETERS = { seconds: [1, 6, 25], posts: [10, 25, 100] };

/** @type {Scenario} */
async function run(lab, { seconds, posts }) {
  const query = await farAway(lab, 15);
  async function feed() {
    return await query(Array.from({ length: posts }, (_, post) => `author${post}`));
  }
  return visit(lab, seconds, "/feed", feed);
}

module.exports = { run };
