export function draw( {
