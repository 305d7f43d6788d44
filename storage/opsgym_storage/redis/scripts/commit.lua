-- Write the new head of each of a project's episodes, together with its step and any state. Either all of these commits
-- end their episodes, or none does. The episodes' keys follow the five below, and each has seven arguments.
-- Returns for each 1, or 0 if someone else has written since it was read, or -1 if the project has used its share of memory.
local live, project_set, outbox, clock, use = unpack(KEYS, 1, 5)
local project, token, done, room = ARGV[1], ARGV[2], ARGV[3] == '1', tonumber(ARGV[4])
local own, all = use_of(use, project)
local now, outages = uptime(clock)
now = string.format('%f', now)

-- Every read comes before the first write, so an error in one leaves nothing half done.
local results, accepted, is_taken, members, total = {}, {}, {}, {}, 0
for index = 1, (#ARGV - 4) / 7 do
  local episode = KEYS[index + 5]
  local id, old_token, head, state, number, step, steps_size = unpack(ARGV, 7 * index - 2, 7 * index + 4)
  local stored = redis.call('HMGET', episode, 'token', 'head', 'bytes')
  if is_taken[id] or stored[1] ~= old_token then
    results[index] = 0
  else
    local growth = #head - #(stored[2] or '') + #step
    if state ~= '' then growth = growth + #state - redis.call('HSTRLEN', episode, 'state') end
    if done or step == '' or fits(own + total, all + total, growth, room, 6) then
      local bytes = string.format('%d', (stored[3] or 0) + growth)
      local fields = {'token', token, 'head', head, 'bytes', bytes, 'outages', outages}
      if step ~= '' then fields[9], fields[10] = number, step end
      if state ~= '' then -- an episode of format 1 always comes with its state, and this upgrades it
        for _, each in ipairs({'state', state, 'format', 2, 'project', project}) do fields[#fields + 1] = each end
      end
      if not done then members[#members + 1] = now end
      members[#members + 1] = id
      accepted[#accepted + 1] = {episode, fields, id, steps_size}
      results[index], is_taken[id], total = 1, true, total + growth
    else
      results[index] = -1
    end
  end
end
if #accepted == 0 then return results end

-- A full Redis refuses only a script's first write, and never a removal. So nothing is left half done, and an episode
-- can always end, which is how room is made.
redis.call(done and 'ZREM' or 'ZADD', live, unpack(members))
if done then redis.call('SREM', project_set, unpack(members)) end
for _, each in ipairs(accepted) do
  redis.call('HSET', each[1], unpack(each[2]))
  if done then
    redis.call('XADD', outbox, '*', 'id', each[3], 'steps_size', each[4])
  end
end
charge(use, project, total)
return results
