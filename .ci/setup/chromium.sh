# The tests open the HTML report in a real browser.
need chromium chromium
