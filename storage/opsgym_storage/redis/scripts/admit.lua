-- Record one worker's requests to an endpoint for one project, and admit as many more as it wants and the limits allow.
-- Returns that number; the milliseconds until more can be admitted, or -1 to wait for a free slot; and how many of
-- this worker's requests are over the project's share while another project waits for a slot.
-- The projects that use the endpoint have equal shares of its slots, and those within their shares take turns.
local holders, pace = unpack(KEYS)
local holder, project = ARGV[1], ARGV[2]
local held, wanted = tonumber(ARGV[3]), tonumber(ARGV[4])
local most, gap, hold = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
local USER_MS, QUEUE_MS = 2000, 600  -- a request that waits asks again at least every 250 ms
local now = wall_time() * 1000

local own = {held = 0, used_at = 0, asked_at = 0, queued_at = 0}
local all_held, project_held, users, user_count, first = held, held, {[project] = true}, 1, nil
local entries = redis.call('HGETALL', holders)
for index = 1, #entries, 2 do
  local each = {}
  for text in string.gmatch(entries[index + 1], '%S+') do each[#each + 1] = tonumber(text) end
  each = {held = each[1], expires_at = each[2], used_at = each[3], asked_at = each[4], queued_at = each[5]}
  each.project = string.match(entries[index], ' (.*)')
  if each.asked_at < now - QUEUE_MS then each.queued_at = 0 end
  if each.expires_at <= now then
    redis.call('HDEL', holders, entries[index])
  elseif entries[index] == holder .. ' ' .. project then
    own = each
  else
    all_held = all_held + each.held
    if each.project == project then project_held = project_held + each.held end
    if (each.held > 0 or each.used_at > now - USER_MS) and not users[each.project] then
      users[each.project], user_count = true, user_count + 1
    end
    if each.project ~= project and each.queued_at > 0 then first = math.min(first or now, each.queued_at) end
  end
end

local wait = math.ceil((tonumber(redis.call('HGET', pace, 'next')) or 0) - now)
local share_left, granted = math.ceil(most / user_count) - project_held, 0
if wanted > 0 then
  own.asked_at = now
  local is_first = not first or (own.queued_at > 0 and own.queued_at <= first)
  if is_first and wait <= 0 then
    granted = math.max(0, math.min(wanted, share_left, most - all_held, gap > 0 and 1 or wanted))
  end
  if granted > 0 or share_left <= 0 then own.queued_at = 0 elseif own.queued_at == 0 then own.queued_at = now end
end
if wanted > 0 or held < own.held then own.used_at = now end  -- the project keeps its share between requests
if granted > 0 and gap > 0 then
  wait = math.ceil(gap)
  redis.call('HSET', pace, 'next', string.format('%f', now + gap))
end
local entry = string.format('%d %f %f %f %f', held + granted, now + hold, own.used_at, own.asked_at, own.queued_at)
redis.call('HSET', holders, holder .. ' ' .. project, entry)
local surplus = (first and share_left < 0) and math.ceil(-share_left * held / project_held) or 0
return {granted, wait > 0 and wait or -1, surplus}
