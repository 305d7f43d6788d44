-- Write an episode's new head and its step together. Returns 1, or 0 if someone else has written since it was read,
-- or -1 if the project has used its share of memory.
local episode, live, project_set, outbox, clock, use = unpack(KEYS)
local id, project, old_token, token, head, number, step, done, steps_size, room = unpack(ARGV)

if redis.call('HGET', episode, 'token') ~= old_token then return 0 end
local growth = #head - redis.call('HSTRLEN', episode, 'head') + #step
if done ~= '1' and step ~= '' and room ~= '0' then
  local own, all = use_of(use, project)
  if not fits(own, all, growth, tonumber(room), 6) then return -1 end
end

-- A full Redis refuses only a script's first write, and never a removal. So nothing is left half done, and an episode
-- can always end, which is how room is made.
if done == '1' then redis.call('ZREM', live, id) end
local now, outages = uptime(clock)
redis.call('HSET', episode, 'token', token, 'head', head, 'format', 2, 'project', project, 'outages', outages)
if step ~= '' then redis.call('HSET', episode, number, step) end
redis.call('HINCRBY', episode, 'bytes', string.format('%d', growth))
charge(use, project, growth)
if done == '1' then
  redis.call('SREM', project_set, id)
  redis.call('XADD', outbox, '*', 'id', id, 'steps_size', steps_size)
else
  redis.call('ZADD', live, now, id)
end
return 1
