-- Notes for how long each transaction in the database `copy` holds a lock that would stop others.
SELECT set_config('rehearsal.copy', :'copy', false);

DO $$
BEGIN
  LOOP
    INSERT INTO public.locks
    SELECT DISTINCT relation, mode = 'AccessExclusiveLock', virtualtransaction, now(), now()
    FROM pg_locks JOIN pg_database ON pg_database.oid = database
    WHERE locktype = 'relation' AND granted AND datname = current_setting('rehearsal.copy')
      AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
    ON CONFLICT (relation, stops_reads, holder) DO UPDATE SET until = excluded.until;
    PERFORM pg_sleep(0.1);
    COMMIT;
  END LOOP;
END $$;
