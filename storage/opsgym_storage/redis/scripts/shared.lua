-- Every script begins with these functions.

local function wall_time()
  local time = redis.call('TIME')
  return time[1] + time[2] / 1e6
end

-- Idle time is measured on a clock that runs only while a gateway is serving (heartbeat.lua). Also gives the number of
-- outages so far.
local function uptime(clock)
  local now, state = wall_time(), redis.call('HMGET', clock, 'until', 'down', 'outages')
  return math.min(now, tonumber(state[1]) or now) - (tonumber(state[2]) or 0), state[3] or '0'
end

-- A table of use has each project's bytes, and their sum under '*'.
local function use_of(table_key, project)
  local use = redis.call('HMGET', table_key, project, '*')
  return tonumber(use[1]) or 0, tonumber(use[2]) or 0
end

local function charge(table_key, project, bytes)
  bytes = string.format('%d', bytes)
  redis.call('HINCRBY', table_key, project, bytes)
  redis.call('HINCRBY', table_key, '*', bytes)
end

-- A project may hold `factor` times the room that is still free. So a lone project can use most of the room, and some is
-- always left for the next one. A `room` of 0 is no limit.
local function fits(own, all, bytes, room, factor)
  return room == 0 or own + bytes <= factor * (room - all - bytes)
end

-- Keys that expire, such as sessions, are charged to the hour in which they are made, and fade out over the next.
local function this_hour(table_key)
  return table_key .. ':' .. math.floor(wall_time() / 3600)
end

local function charge_for_an_hour(table_key, project, bytes)
  local hour = this_hour(table_key)
  charge(hour, project, bytes)
  redis.call('EXPIRE', hour, 7200, 'NX')
end

-- Something new gets less room than a step, so that the episodes that a project has can be played to their ends.
local function fits_as_new(table_key, project, bytes, room)
  if room == 0 then return true end
  local hours = wall_time() / 3600
  local own, all = use_of(table_key, project)
  for age, weight in ipairs({1, 1 - hours % 1}) do
    local more_own, more_all = use_of(table_key .. ':' .. math.floor(hours + 1 - age), project)
    own, all = own + weight * more_own, all + weight * more_all
  end
  return fits(own, all, bytes, room, 3)
end
