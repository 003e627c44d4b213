## Settings for `hstar serve --config FILE`. hstar needs none of them.
## Remove a line's single # to use it. docs/reference/settings.md lists every setting and its default.

## The inference server. Without this, hstar looks on loopback ports 8080, 9931, 11434 and 8000.
## A list of servers makes a pool.
#upstream: http://127.0.0.1:8080
## What the server cannot tell about itself. Changing a label starts a new speed profile.
#labels: {hardware: rtx-4090, kv_cache: q8_0}
## For the ledger: what an hour of this server's time costs.
#price_per_hour: 0.40
#currency: EUR

#host: 127.0.0.1
#port: 8484

## When to compact: auto (the learned H*), a number of tokens, or a share of the window (70%).
#threshold: auto
## The prompt's size after a compaction, in tokens, head included.
#keep: auto
## speed, balanced or memory: how much time to give up for keeping more history.
#prefer: balanced
## Keep these whatever else goes: the results of some tools, and paragraphs that match a pattern.
#pin_tools: [crm_*]
#pin_patterns: ['OPS-\d+']
## Learn and report what would be saved, but change nothing.
#shadow: false
## Hold each run's latest prompt in memory, to read and search on its page.
#inspect: false

## Fixed rules, off by default. A preset sets several, and any setting given here overrides it.
#preset: [window, sanitize]
#tool_result_chars_by_tool: {read_mail: 500}

## Checks of meaning in JSON replies, beyond the client's schema.
#repair_rules:
#  - {field: title, not_blank: true}
#  - {field: items.*.score, minimum: 0, maximum: 1}

## Stop and ask after this many model turns. Naming any limit turns budgets on for all task types.
#turn_limits: {research: 60}

## More servers. A model goes to the one that `models` names, or else to `upstream`.
#upstreams:
#  laptop: {url: "http://127.0.0.1:11434", labels: {hardware: m3-air}}

## The model that answers for names that the server lacks.
#aliases: {"claude-*": qwen3-coder}

## On overload hstar steps down to `cheaper`, and on another server error up to `stronger`.
## Prices are per million tokens.
#models:
#  qwen3-coder: {cheaper: "qwen3:4b", price: {input: 0.10, output: 0.40, cache_read: 0.01}}
#  "qwen3:4b": {upstream: laptop, stronger: qwen3-coder}

## Once there is a workspace, every route but /healthz and /readyz needs a key.
#workspaces:
#  research:
#    tenant: acme
#    keys: [replace-with-a-long-random-key]
#    allowed_models: [qwen3-coder, "qwen3:4b"]
#    turn_limits: {general: 50}
#    settings: {prefer: memory}
