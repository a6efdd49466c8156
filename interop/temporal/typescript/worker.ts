// The TypeScript worker described in ../README.md.

import { NativeConnection, Worker } from '@temporalio/worker';
import { RowcastCodec, type Compression } from './codec.js';

const QUEUE = 'typescript';

interface Parcel {
  secret: string;
  trail: string[];
}

function stamp(parcel: Parcel): Promise<Parcel> {
  return Promise.resolve({ ...parcel, trail: [...parcel.trail, QUEUE] });
}

function setting(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set`);
  return value;
}

const codec = new RowcastCodec(setting('KEYRING'), setting('COMPRESSION') as Compression);
const connection = await NativeConnection.connect({ address: setting('TEMPORAL_ADDRESS') });
const worker = await Worker.create({
  connection,
  taskQueue: QUEUE,
  activities: { stamp },
  dataConverter: { payloadCodecs: [codec] },
});
// The SDK ends the run on SIGTERM.
const running = worker.run();
console.log('ready');
await running;
await connection.close();
