-- Remove episodes that SQL holds, and give their projects the memory back. Their keys follow the three below.
local live, set_aside, use = unpack(KEYS, 1, 3)
local project_sets = table.remove(ARGV)  -- how their names begin. The other arguments are the ids

for index, id in ipairs(ARGV) do
  local project, bytes = unpack(redis.call('HMGET', KEYS[index + 3], 'project', 'bytes'))
  redis.call('DEL', KEYS[index + 3])  -- first, since a full Redis allows a script that begins with a removal
  redis.call('SREM', set_aside, id)
  if project then charge(use, project, -bytes) end
  -- Only an episode that a rollback of Redis has brought back is still live.
  if redis.call('ZREM', live, id) == 1 and project then redis.call('SREM', project_sets .. project, id) end
end
