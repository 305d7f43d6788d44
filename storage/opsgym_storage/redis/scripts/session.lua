-- Open a session. Returns 1, or -1 if the project has used its share of memory.
local session, use = unpack(KEYS)
local project, seconds, bytes, room = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])

if not fits_as_new(use, project, bytes, room) then return -1 end
redis.call('SET', session, '{}', 'EX', seconds)
charge_for_an_hour(use, project, bytes)
return 1
