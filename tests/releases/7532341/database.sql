BEGIN TRANSACTION;
CREATE TABLE alerts (
	id INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	card_id TEXT, 
	course_id TEXT, 
	message TEXT NOT NULL, 
	lease_ids JSON NOT NULL, 
	raised_at BIGINT NOT NULL, 
	cleared_at BIGINT, 
	CONSTRAINT pk_alerts PRIMARY KEY (id)
);
INSERT INTO "alerts" VALUES(1,'card_lost','5594aa6b5d0a','5594aa6b5d0a',NULL,'The card 5594aa6b5d0a of the pool t4 was lost. It fell off the bus.','["88561712e8e5216afcbd04c340212ef7"]',1757484180,1757484180);
INSERT INTO "alerts" VALUES(2,'overrun','9a164106cf6a659eb4862b21fb97d435','cd072cd89f62','dl','unlucky holds 2.93 GiB in a slice of 1 GiB.','["9a164106cf6a659eb4862b21fb97d435"]',1757484180,1757484270);
INSERT INTO "alerts" VALUES(3,'lab_shortfall','1',NULL,'dl','Première, 2025-09-10 07:30 UTC: Not ready yet: 3 seats.','[]',1757489160,1757489460);
INSERT INTO "alerts" VALUES(4,'outside','cd072cd89f62','cd072cd89f62',NULL,'64 MiB of the card cd072cd89f62 is held outside any slice, by an unknown process. That much less of it can be leased.','[]',1757501970,NULL);
CREATE TABLE cards (
	id TEXT NOT NULL, 
	pool TEXT NOT NULL, 
	state TEXT NOT NULL, 
	uuid TEXT, 
	model TEXT, 
	vram_mib BIGINT, 
	simulated BOOLEAN NOT NULL, 
	context_mib BIGINT, 
	outside_mib BIGINT NOT NULL, 
	agent_address TEXT, 
	details JSON NOT NULL, 
	waiting_for TEXT, 
	error TEXT, 
	noisy BOOLEAN NOT NULL, 
	cordoned BOOLEAN NOT NULL, 
	never_came BOOLEAN NOT NULL, 
	requested_at BIGINT NOT NULL, 
	empty_since BIGINT, 
	gone_at BIGINT, 
	CONSTRAINT pk_cards PRIMARY KEY (id)
);
INSERT INTO "cards" VALUES('cd072cd89f62','t4','ready','T4-0','T4',15360,0,300,64,'agent','{}',NULL,NULL,0,0,0,1757460600,NULL,NULL);
INSERT INTO "cards" VALUES('ac4c09c2e7e3','t4','draining','T4-1','T4',15360,0,300,0,'agent','{}',NULL,NULL,0,1,0,1757460600,NULL,NULL);
INSERT INTO "cards" VALUES('5594aa6b5d0a','t4','gone','T4-2','T4',15360,0,300,0,'agent','{}',NULL,NULL,0,0,0,1757460600,NULL,1757484180);
INSERT INTO "cards" VALUES('3a5e484228f7','l4','ready','L4-0','L4',15360,0,300,0,'agent','{}',NULL,NULL,0,0,0,1757460600,NULL,NULL);
INSERT INTO "cards" VALUES('62e6e282657c','a10','ready','A10-0','A10',15360,0,300,0,'agent','{}',NULL,NULL,0,0,0,1757460600,NULL,NULL);
CREATE TABLE courses (
	id TEXT NOT NULL, 
	terms_json TEXT NOT NULL, 
	seed JSON, 
	fund_id TEXT, 
	self_enrolling BOOLEAN NOT NULL, 
	spent BIGINT NOT NULL, 
	booked BIGINT NOT NULL, 
	budget_until BIGINT, 
	due_at BIGINT, 
	CONSTRAINT pk_courses PRIMARY KEY (id), 
	CONSTRAINT fk_courses_fund_id FOREIGN KEY(fund_id) REFERENCES funds (id)
);
INSERT INTO "courses" VALUES('dl','{"budget": 200.0, "department": "Informatique", "fund": "faculty", "name": "R\u00e9seaux \u6df1\u5c64", "quota": [{"amount": 6.0, "reset": true, "until": "2025-09-09"}, {"amount": 6.0, "reset": true, "until": "2025-09-16"}, {"amount": 6.0, "reset": true, "until": "2025-09-23"}]}','{"name": "R\u00e9seaux \u6df1\u5c64", "quota": [{"amount": 6.0, "until": "2025-09-09", "reset": true}, {"amount": 6.0, "until": "2025-09-16", "reset": true}, {"amount": 6.0, "until": "2025-09-23", "reset": true}], "department": "Informatique", "budget": 200.0, "fund": "faculty", "instructors": ["prof"], "assistants": ["tutor"]}','faculty',0,8213580,733332,1757595392,1757503146);
INSERT INTO "courses" VALUES('vision','{"budget": 100.0, "fund": "faculty", "name": "Vision \u2713", "time_zone": "Europe/Zurich"}','{"time_zone": "Europe/Zurich", "budget": 100.0, "fund": "faculty"}','faculty',0,600000,566666,1757707374,1757707374);
INSERT INTO "courses" VALUES('tiny','{"budget": 0.1}','{"budget": 0.1}',NULL,0,100000,0,NULL,NULL);
CREATE TABLE entries (
	id INTEGER NOT NULL, 
	course_id TEXT NOT NULL, 
	user TEXT, 
	kind TEXT NOT NULL, 
	amount BIGINT NOT NULL, 
	payer TEXT, 
	grant_id BIGINT, 
	lease_id TEXT, 
	seat_id BIGINT, 
	corrects_id BIGINT, 
	start_at BIGINT, 
	end_at BIGINT, 
	counts_at BIGINT NOT NULL, 
	written_at BIGINT NOT NULL, 
	expires_at BIGINT, 
	"by" TEXT, 
	why TEXT, 
	"key" TEXT, 
	CONSTRAINT pk_entries PRIMARY KEY (id), 
	CONSTRAINT fk_entries_course_id FOREIGN KEY(course_id) REFERENCES courses (id), 
	CONSTRAINT uq_entries_key UNIQUE ("key")
);
INSERT INTO "entries" VALUES(1,'dl','李雷','charge',185000,'user',NULL,'d4713d60c8a70639eb1167b367a9c378',NULL,NULL,1757460600,1757462400,1757462399,1757462400,NULL,NULL,NULL,NULL);
INSERT INTO "entries" VALUES(2,'dl','dropped','charge',4166,'user',NULL,'23c6612f4826867323a7711a81332876',NULL,NULL,1757484000,1757484150,1757484149,1757484150,NULL,NULL,NULL,NULL);
INSERT INTO "entries" VALUES(3,'dl','unlucky','charge',95000,'user',NULL,'88561712e8e5216afcbd04c340212ef7',NULL,NULL,1757484000,1757484180,1757484179,1757484180,NULL,NULL,NULL,NULL);
INSERT INTO "entries" VALUES(4,'dl','unlucky','charge',6166,'user',NULL,'9a164106cf6a659eb4862b21fb97d435',NULL,NULL,1757484180,1757484240,1757484239,1757484240,NULL,NULL,NULL,NULL);
INSERT INTO "entries" VALUES(5,'tiny','over-budget','charge',100000,'user',NULL,'5ba91faf7a024204f7c1bd874da5e709',NULL,NULL,1757484000,1757484973,1757484972,1757484973,NULL,NULL,NULL,NULL);
INSERT INTO "entries" VALUES(6,'dl','warned','charge',154166,'user',NULL,'d9b8a714e61a441c12e0c8b2bad640fb',NULL,NULL,1757484300,1757485800,1757485799,1757485800,NULL,NULL,NULL,NULL);
INSERT INTO "entries" VALUES(7,'dl','warned','correction',-61667,'user',NULL,'d9b8a714e61a441c12e0c8b2bad640fb',NULL,6,1757485200,1757485800,1757485799,1757485860,NULL,NULL,'The server was last seen before this.',NULL);
INSERT INTO "entries" VALUES(8,'dl','timed','charge',101666,'user',NULL,'37ebdcd9e87a1613e443df789558867f',NULL,NULL,1757484000,1757487660,1757487659,1757487660,NULL,NULL,NULL,NULL);
INSERT INTO "entries" VALUES(9,'dl',NULL,'warm_up',13333,'course',NULL,NULL,1,NULL,1757489160,1757489400,1757489160,1757489460,NULL,NULL,NULL,NULL);
INSERT INTO "entries" VALUES(10,'dl','classmate','seat',200000,'user',NULL,NULL,1,NULL,1757489400,1757493000,1757489400,1757489460,NULL,NULL,'Première',NULL);
INSERT INTO "entries" VALUES(11,'dl',NULL,'warm_up',13333,'course',NULL,NULL,2,NULL,1757489160,1757489400,1757489160,1757489460,NULL,NULL,NULL,NULL);
INSERT INTO "entries" VALUES(12,'dl','restarted','seat',200000,'user',NULL,NULL,2,NULL,1757489400,1757493000,1757489400,1757489460,NULL,NULL,'Première',NULL);
INSERT INTO "entries" VALUES(13,'dl',NULL,'warm_up',13333,'course',NULL,NULL,3,NULL,1757489160,1757489400,1757489160,1757489460,NULL,NULL,NULL,NULL);
INSERT INTO "entries" VALUES(14,'dl','tutor','seat',200000,'course',NULL,NULL,3,NULL,1757489400,1757493000,1757489400,1757489460,NULL,NULL,'Première',NULL);
INSERT INTO "entries" VALUES(15,'dl','李雷','grant',2000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','项目','grant/dl/李雷/once');
INSERT INTO "entries" VALUES(16,'dl','broke','charge',5066666,'user',NULL,'cca5a5a19e4d6e3c1846d424c17c6279',NULL,NULL,1757484000,1757493600,1757493599,1757493600,NULL,NULL,NULL,NULL);
INSERT INTO "entries" VALUES(17,'dl','broke','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(18,'dl','changing','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(19,'dl','claimer','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(20,'dl','classmate','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(21,'dl','drained','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(22,'dl','first','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(23,'dl','free','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(24,'dl','gave-up','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(25,'dl','held','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(26,'dl','job','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(27,'dl','lapsed','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(28,'dl','nearly-broke','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(29,'dl','restarted','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(30,'dl','second','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(31,'dl','starting','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(32,'dl','timed','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(33,'dl','unlucky','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(34,'dl','urgent','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(35,'dl','warned','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(36,'dl','zoë','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(37,'dl','李雷','grant',250000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,NULL,'admin','A slip',NULL);
INSERT INTO "entries" VALUES(38,'dl','broke','grant',-250000,NULL,NULL,NULL,NULL,17,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(39,'dl','changing','grant',-250000,NULL,NULL,NULL,NULL,18,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(40,'dl','claimer','grant',-250000,NULL,NULL,NULL,NULL,19,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(41,'dl','classmate','grant',-250000,NULL,NULL,NULL,NULL,20,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(42,'dl','drained','grant',-250000,NULL,NULL,NULL,NULL,21,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(43,'dl','first','grant',-250000,NULL,NULL,NULL,NULL,22,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(44,'dl','free','grant',-250000,NULL,NULL,NULL,NULL,23,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(45,'dl','gave-up','grant',-250000,NULL,NULL,NULL,NULL,24,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(46,'dl','held','grant',-250000,NULL,NULL,NULL,NULL,25,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(47,'dl','job','grant',-250000,NULL,NULL,NULL,NULL,26,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(48,'dl','lapsed','grant',-250000,NULL,NULL,NULL,NULL,27,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(49,'dl','nearly-broke','grant',-250000,NULL,NULL,NULL,NULL,28,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(50,'dl','restarted','grant',-250000,NULL,NULL,NULL,NULL,29,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(51,'dl','second','grant',-250000,NULL,NULL,NULL,NULL,30,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(52,'dl','starting','grant',-250000,NULL,NULL,NULL,NULL,31,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(53,'dl','timed','grant',-250000,NULL,NULL,NULL,NULL,32,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(54,'dl','unlucky','grant',-250000,NULL,NULL,NULL,NULL,33,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(55,'dl','urgent','grant',-250000,NULL,NULL,NULL,NULL,34,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(56,'dl','warned','grant',-250000,NULL,NULL,NULL,NULL,35,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(57,'dl','zoë','grant',-250000,NULL,NULL,NULL,NULL,36,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(58,'dl','李雷','grant',-250000,NULL,NULL,NULL,NULL,37,NULL,NULL,1757493600,1757493600,NULL,'admin','Not meant',NULL);
INSERT INTO "entries" VALUES(59,'dl','free','grant',1000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757493600,1757493600,1757505600,'admin','Until noon',NULL);
INSERT INTO "entries" VALUES(60,'dl','timed','refund',-101666,'user',NULL,'37ebdcd9e87a1613e443df789558867f',NULL,8,1757484000,1757487660,1757487659,1757493600,NULL,'admin','Désolé',NULL);
INSERT INTO "entries" VALUES(61,'dl','dropped','refund',-4166,'user',NULL,'23c6612f4826867323a7711a81332876',NULL,2,1757484000,1757484150,1757484149,1757493600,NULL,'admin','An outage',NULL);
INSERT INTO "entries" VALUES(62,'dl','unlucky','refund',-95000,'user',NULL,'88561712e8e5216afcbd04c340212ef7',NULL,3,1757484000,1757484180,1757484179,1757493600,NULL,'admin','An outage',NULL);
INSERT INTO "entries" VALUES(63,'dl','unlucky','refund',-6166,'user',NULL,'9a164106cf6a659eb4862b21fb97d435',NULL,4,1757484180,1757484240,1757484239,1757493600,NULL,'admin','An outage',NULL);
INSERT INTO "entries" VALUES(64,'dl','warned','refund',-30833,'user',NULL,'d9b8a714e61a441c12e0c8b2bad640fb',NULL,6,1757484300,1757484600,1757485799,1757493600,NULL,'admin','An outage',NULL);
INSERT INTO "entries" VALUES(65,'dl','broke','refund',-316666,'user',NULL,'cca5a5a19e4d6e3c1846d424c17c6279',NULL,16,1757484000,1757484600,1757493599,1757493600,NULL,'admin','An outage',NULL);
INSERT INTO "entries" VALUES(66,'dl','broke','charge',1250000,'user',NULL,'cca5a5a19e4d6e3c1846d424c17c6279',NULL,NULL,1757493600,1757495969,1757495968,1757495969,NULL,NULL,NULL,NULL);
INSERT INTO "entries" VALUES(67,'dl','broke','grant',1000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757496600,1757496600,NULL,'admin','To finish',NULL);
INSERT INTO "entries" VALUES(68,'dl','tutor','charge',41666,'user',NULL,'cca74147f6be1f723405095c8a5006c1',NULL,NULL,1757500200,1757500500,1757500499,1757500500,NULL,NULL,NULL,NULL);
INSERT INTO "entries" VALUES(69,'dl','prof','charge',733333,'user',NULL,'eac1c14f30e9c5cc101fbcccded733e8',NULL,NULL,1757496600,1757501880,1757501879,1757501880,NULL,NULL,NULL,NULL);
INSERT INTO "entries" VALUES(70,'vision','seated','seat',200000,'user',NULL,NULL,6,NULL,1757501955,1757505555,1757501960,1757501965,NULL,NULL,'Filtres',NULL);
INSERT INTO "entries" VALUES(71,'vision','seated2','seat',200000,'user',NULL,NULL,7,NULL,1757501955,1757505555,1757501960,1757501965,NULL,NULL,'Filtres',NULL);
INSERT INTO "entries" VALUES(72,'vision','stepped-out','seat',200000,'user',NULL,NULL,8,NULL,1757501955,1757505555,1757501960,1757501965,NULL,NULL,'Filtres',NULL);
INSERT INTO "entries" VALUES(73,'dl','changing','charge',551916,'user',NULL,'4d2b9deb1beb37117d41e602eece328b',NULL,NULL,1757496600,1757501970,1757501969,1757501970,NULL,NULL,NULL,NULL);
CREATE TABLE fracspawner_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT fracspawner_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "fracspawner_version" VALUES('0001');
CREATE TABLE funds (
	id TEXT NOT NULL, 
	amount BIGINT NOT NULL, 
	seed BIGINT, 
	spent BIGINT NOT NULL, 
	CONSTRAINT pk_funds PRIMARY KEY (id)
);
INSERT INTO "funds" VALUES('faculty',500000000,500000000,8813580);
CREATE TABLE labs (
	id INTEGER NOT NULL, 
	course_id TEXT NOT NULL, 
	series BIGINT, 
	scheduled_by TEXT NOT NULL, 
	title TEXT NOT NULL, 
	notebook TEXT NOT NULL, 
	exam BOOLEAN NOT NULL, 
	profile TEXT NOT NULL, 
	sizes JSON NOT NULL, 
	rate BIGINT NOT NULL, 
	course_pays BOOLEAN NOT NULL, 
	booked BIGINT NOT NULL, 
	section TEXT NOT NULL, 
	staff JSON NOT NULL, 
	hub_wide BOOLEAN NOT NULL, 
	hub_users JSON NOT NULL, 
	warm_at BIGINT NOT NULL, 
	start_at BIGINT NOT NULL, 
	end_at BIGINT NOT NULL, 
	cancelled_at BIGINT, 
	opens_at BIGINT NOT NULL, 
	closes_at BIGINT NOT NULL, 
	closed_at BIGINT, 
	CONSTRAINT pk_labs PRIMARY KEY (id), 
	CONSTRAINT fk_labs_course_id FOREIGN KEY(course_id) REFERENCES courses (id)
);
INSERT INTO "labs" VALUES(1,'dl',NULL,'admin','Première','',0,'seat','{}',200000,0,0,'Übung B','["tutor"]',0,'[]',1757488800,1757489400,1757493000,NULL,1757488800,1757493000,1757493360);
INSERT INTO "labs" VALUES(2,'dl',2,'admin','','',0,'seat','{}',200000,0,366666,'Übung B','[]',0,'[]',1757506800,1757507400,1757510100,NULL,1757506800,1757510100,NULL);
INSERT INTO "labs" VALUES(3,'dl',2,'admin','','',0,'seat','{}',200000,0,366666,'Übung B','[]',0,'[]',1758111600,1758112200,1758114900,NULL,1758111600,1758114900,NULL);
INSERT INTO "labs" VALUES(4,'vision',NULL,'admin','Filtres','',0,'seat','{}',200000,0,566666,'A','[]',0,'[]',1757501955,1757501955,1757505555,NULL,1757501955,1757513400,NULL);
CREATE TABLE leases (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	state TEXT NOT NULL, 
	user TEXT NOT NULL, 
	server_name TEXT NOT NULL, 
	course_id TEXT, 
	options JSON NOT NULL, 
	claimed_by TEXT, 
	seat_id BIGINT, 
	profile TEXT NOT NULL, 
	profile_name TEXT NOT NULL, 
	pool TEXT, 
	vram_mib BIGINT NOT NULL, 
	compute_bp BIGINT NOT NULL, 
	cpu_milli BIGINT, 
	ram_mib BIGINT, 
	dedicated BOOLEAN NOT NULL, 
	priority BOOLEAN NOT NULL, 
	burst BOOLEAN NOT NULL, 
	image TEXT, 
	rate BIGINT NOT NULL, 
	idle_s BIGINT, 
	max_runtime_s BIGINT, 
	gpu_idle_s BIGINT, 
	notice_s BIGINT NOT NULL, 
	grace_s BIGINT NOT NULL, 
	card_id TEXT, 
	avoided JSON NOT NULL, 
	processes JSON, 
	created_at BIGINT NOT NULL, 
	queued_at BIGINT, 
	expires_at BIGINT, 
	ready_at BIGINT, 
	seen_at BIGINT, 
	stopped_at BIGINT, 
	ended_at BIGINT, 
	end_reason TEXT, 
	end_detail TEXT, 
	stop_at BIGINT, 
	stop_reason TEXT, 
	stop_detail TEXT, 
	lab_stop_at BIGINT, 
	lab_stop_reason TEXT, 
	lab_stop_detail TEXT, 
	job_end_asked_at BIGINT, 
	hub_must_stop BOOLEAN NOT NULL, 
	next_options JSON, 
	restart_by BIGINT, 
	billed_until BIGINT, 
	charged BIGINT NOT NULL, 
	quota_until BIGINT, 
	quota_reason TEXT, 
	vram_peak_mib BIGINT, 
	refusals BIGINT NOT NULL, 
	sampled_s BIGINT NOT NULL, 
	vram_used_mib_s BIGINT NOT NULL, 
	saved_ms BIGINT, 
	CONSTRAINT pk_leases PRIMARY KEY (id), 
	CONSTRAINT fk_leases_card_id FOREIGN KEY(card_id) REFERENCES cards (id), 
	CONSTRAINT fk_leases_course_id FOREIGN KEY(course_id) REFERENCES courses (id), 
	CONSTRAINT uq_leases_number UNIQUE (number)
);
INSERT INTO "leases" VALUES(1,'d4713d60c8a70639eb1167b367a9c378','ended','李雷','','dl','{"profile": "small", "course": "dl"}',NULL,NULL,'small','small','t4',1024,500,NULL,NULL,0,0,0,NULL,370000,NULL,28800,NULL,300,30,'cd072cd89f62','[]','{}',1757460600,NULL,NULL,1757460600,1757484000,1757462400,1757484000,'quota_reset',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757462400,185000,1757462400,'quota_reset',NULL,0,0,0,0);
INSERT INTO "leases" VALUES(2,'5ba91faf7a024204f7c1bd874da5e709','ended','over-budget','','tiny','{"profile": "small", "course": "tiny"}',NULL,NULL,'small','small','t4',1024,500,NULL,NULL,0,0,0,NULL,370000,NULL,28800,NULL,300,30,'cd072cd89f62','[]','{}',1757484000,NULL,NULL,1757484000,1757485200,1757484973,1757485200,'budget',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757484973,100000,NULL,NULL,NULL,0,0,0,633667);
INSERT INTO "leases" VALUES(3,'37ebdcd9e87a1613e443df789558867f','ended','timed','','dl','{"profile": "timed", "course": "dl"}',NULL,NULL,'timed','timed','t4',1024,689,NULL,NULL,0,0,0,NULL,100000,NULL,3600,NULL,300,30,'cd072cd89f62','[]','{}',1757484000,NULL,NULL,1757484000,1757487660,1757487660,1757487660,'max_runtime','A server may run for 1 h at a time.',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757487660,0,1757700000,'credits',NULL,0,0,0,747167);
INSERT INTO "leases" VALUES(4,'23c6612f4826867323a7711a81332876','ended','dropped','','dl','{"profile": "brief", "course": "dl"}',NULL,NULL,'brief','brief','t4',1024,689,NULL,NULL,0,0,0,NULL,100000,120,28800,NULL,60,30,'cd072cd89f62','[]','{}',1757484000,NULL,NULL,1757484000,1757484150,1757484150,1757484150,'idle','A server stops after 2 min with no work and no input.',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757484150,0,1757700000,'credits',NULL,0,0,0,100000);
INSERT INTO "leases" VALUES(5,'cca5a5a19e4d6e3c1846d424c17c6279','ended','broke','','dl','{"profile": "whole", "course": "dl"}',NULL,NULL,'whole','whole','t4',14848,10000,NULL,NULL,1,0,0,NULL,1900000,NULL,28800,NULL,300,30,'ac4c09c2e7e3','[]','{}',1757484000,NULL,NULL,1757484000,1757496600,1757495969,1757496600,'credits',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757495969,6000000,1757495969,'credits',NULL,0,0,0,0);
INSERT INTO "leases" VALUES(6,'88561712e8e5216afcbd04c340212ef7','ended','unlucky','','dl','{"profile": "whole", "course": "dl"}',NULL,NULL,'whole','whole','t4',14848,10000,NULL,NULL,1,0,0,NULL,1900000,NULL,28800,NULL,300,30,'5594aa6b5d0a','[]','{}',1757484000,NULL,NULL,1757484000,1757484180,1757484180,1757484180,'card_lost',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757484180,0,1757495369,'credits',NULL,0,0,0,0);
INSERT INTO "leases" VALUES(7,'9a164106cf6a659eb4862b21fb97d435','ended','unlucky','','dl','{"profile": "small", "course": "dl"}',NULL,NULL,'small','small','t4',1024,500,NULL,NULL,0,0,0,NULL,370000,NULL,28800,NULL,300,30,'cd072cd89f62','[]','{}',1757484180,NULL,NULL,1757484180,1757484240,1757484240,1757484240,'overrun',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757484240,0,1757541635,'credits',NULL,0,0,0,40000);
INSERT INTO "leases" VALUES(8,'19488dec4f65d4d9259f4329e6f4590b','ended','unlucky','','dl','{"profile": "small", "course": "dl"}',NULL,NULL,'small','small','t4',1024,500,NULL,NULL,0,0,0,NULL,370000,NULL,28800,NULL,300,30,'cd072cd89f62','[]',NULL,1757484300,NULL,NULL,NULL,NULL,1757484300,1757484300,'start_failed','L’image est introuvable.',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0,NULL,NULL,NULL,0,0,0,0);
INSERT INTO "leases" VALUES(9,'d9b8a714e61a441c12e0c8b2bad640fb','ended','warned','','dl','{"profile": "small", "course": "dl"}',NULL,NULL,'small','small','t4',1024,500,NULL,NULL,0,0,0,NULL,370000,NULL,28800,NULL,300,30,'cd072cd89f62','[]','{}',1757484300,NULL,NULL,1757484300,1757485200,1757485200,1757485860,'staff','admin said: Maintenance',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757485800,61666,1757542679,'credits',NULL,0,0,0,562167);
INSERT INTO "leases" VALUES(10,'8f4ff31e78de58575487ce1eaf19922a','ended','restarted','','dl','{"profile": "cpu", "course": "dl"}',NULL,NULL,'cpu','cpu',NULL,0,0,NULL,NULL,0,0,0,NULL,0,NULL,28800,NULL,300,30,NULL,'[]','{}',1757485860,NULL,NULL,1757485860,1757488860,1757488860,1757488860,'lab_start','It starts again on your seat in the lab.',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757488860,0,NULL,NULL,NULL,0,0,0,0);
INSERT INTO "leases" VALUES(11,'50f244556f25e2a25a92118719c78df4','ended','classmate','','dl','{"profile": "seat", "course": "dl"}','0ff18e0242af9fc385776e9add84f39e',1,'seat','seat','l4',1856,1250,NULL,NULL,0,0,0,NULL,0,NULL,NULL,NULL,300,30,'3a5e484228f7','[]','{}',1757488860,0,NULL,1757489160,1757493060,1757493060,1757493060,'lab_end',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757493060,0,NULL,NULL,NULL,0,0,0,2600000);
INSERT INTO "leases" VALUES(12,'3458a748e9bb17bca3f2c9bf9c6316b9','ended','restarted','','dl','{"profile": "seat", "course": "dl"}','ea7e9d498c778ea6eb2083e6ce164dba',2,'seat','seat','l4',1856,1250,NULL,NULL,0,0,0,NULL,0,NULL,NULL,NULL,300,30,'3a5e484228f7','[]','{}',1757488860,0,NULL,1757489160,1757493060,1757493060,1757493060,'lab_end',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757493060,0,NULL,NULL,NULL,0,0,0,2600000);
INSERT INTO "leases" VALUES(13,'71545a137a1d50068d723104f77383c1','ended','tutor','','dl','{"profile": "seat", "course": "dl"}','d71037d1b83e90ec17e0aa3c03983ca8',3,'seat','seat','l4',1856,1250,NULL,NULL,0,0,0,NULL,0,NULL,NULL,NULL,300,30,'3a5e484228f7','[]','{}',1757488860,0,NULL,1757489160,1757493060,1757493060,1757493060,'lab_end',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757493060,0,NULL,NULL,NULL,0,0,0,2600000);
INSERT INTO "leases" VALUES(14,'c8f8e3d0d3290a4cb5d32b1666194cb1','running','broke','','dl','{"profile": "small", "course": "dl"}',NULL,NULL,'small','small','t4',1024,500,NULL,NULL,0,0,0,NULL,370000,NULL,28800,NULL,300,30,'cd072cd89f62','[]','{}',1757496600,NULL,NULL,1757496600,1757502000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757496600,0,1757506330,'credits',NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(15,'9ca5499d004ae545a0116be5ab0c1681','running','zoë','','dl','{"profile": "custom", "course": "dl", "vram": "1500MiB"}',NULL,NULL,'custom','custom','t4',1500,1000,NULL,NULL,0,0,0,NULL,146484,NULL,28800,NULL,300,30,'cd072cd89f62','[]','{}',1757496600,NULL,NULL,1757496600,1757502000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757496600,0,1757644057,'credits',NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(16,'55485822de1b372ad3fbf47a7e5b1e7f','running','zoë','thèse','vision','{"profile": "small", "course": "vision", "priority": true}',NULL,NULL,'small','small','t4',1024,500,NULL,NULL,0,1,0,NULL,555000,NULL,28800,NULL,300,30,'cd072cd89f62','[]','{}',1757496600,NULL,NULL,1757496600,1757502000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757496600,0,NULL,NULL,NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(17,'b421eaeb534097cabaf3897a3e70f16a','running','free','','dl','{"profile": "cpu", "course": "dl"}',NULL,NULL,'cpu','cpu',NULL,0,0,NULL,NULL,0,0,0,NULL,0,NULL,28800,NULL,300,30,NULL,'[]','{}',1757496600,NULL,NULL,1757496600,1757502000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757496600,0,NULL,NULL,NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(18,'eac1c14f30e9c5cc101fbcccded733e8','ended','prof','','dl','{"profile": "half", "course": "dl"}',NULL,NULL,'half','Moitié','a10',7424,5000,NULL,NULL,0,0,0,NULL,500000,NULL,28800,NULL,300,30,'62e6e282657c','[]','{}',1757496600,NULL,NULL,1757496600,1757501880,1757501880,1757501880,'user',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757501880,733333,NULL,NULL,NULL,0,0,0,660000);
INSERT INTO "leases" VALUES(19,'cda8056c3d15eef738c1962e9148624f','running','in-the-way','','vision','{"profile": "guest", "course": "vision"}',NULL,NULL,'guest','guest','l4',7424,5000,NULL,NULL,0,0,0,NULL,800000,NULL,28800,NULL,300,30,'3a5e484228f7','[]','{}',1757496600,NULL,NULL,1757496600,1757502000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757502015,'lab_start','The lab needs its place on the card.',NULL,0,NULL,NULL,1757496600,0,NULL,NULL,NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(20,'8b0163c1cd9d2b7d247a8333f7b0b7d2','running','restarted','','dl','{"profile": "cpu", "course": "dl"}',NULL,NULL,'cpu','cpu',NULL,0,0,NULL,NULL,0,0,0,NULL,0,NULL,28800,NULL,300,30,NULL,'[]','{}',1757496600,NULL,NULL,1757496600,1757502000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757506800,'lab_start','It starts again on your seat in the lab.',NULL,0,NULL,NULL,1757496600,0,NULL,NULL,NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(21,'fe43c49e149818d11759edc372ae2244','running','warned','','dl','{"profile": "small", "course": "dl"}',NULL,NULL,'small','small','t4',1024,500,NULL,NULL,0,0,0,NULL,370000,NULL,28800,NULL,300,30,'cd072cd89f62','[]','{}',1757496600,NULL,NULL,1757496600,1757502000,NULL,NULL,NULL,NULL,1757502270,'staff','admin said: Trop de mémoire',NULL,NULL,NULL,NULL,0,NULL,NULL,1757496600,0,1757554379,'credits',NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(22,'ff7b118e820865d6e005b86051ef1922','running','job','','dl','{"profile": "small", "course": "dl"}',NULL,NULL,'small','small','t4',1024,500,NULL,NULL,0,0,0,NULL,370000,NULL,28800,NULL,300,30,'cd072cd89f62','[]','{}',1757496600,NULL,NULL,1757496600,1757502000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757501970,0,'{"priority": false, "profile": "cpu"}',NULL,1757496600,0,1757554979,'credits',NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(23,'4d2b9deb1beb37117d41e602eece328b','stopping','changing','','dl','{"profile": "small", "course": "dl"}',NULL,NULL,'small','small','t4',1024,500,NULL,NULL,0,0,0,NULL,370000,NULL,28800,NULL,300,30,'cd072cd89f62','[]','{}',1757496600,NULL,NULL,1757496600,1757502000,1757501970,NULL,'user',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'{"priority": false, "profile": "custom", "vram": "2GiB"}',1757502600,1757501970,551916,1757554979,'credits',NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(24,'1ff39849b4e1357d4a84eb038d1fd9b7','running','nearly-broke','','dl','{"profile": "dear", "course": "dl"}',NULL,NULL,'dear','dear','t4',2048,500,NULL,NULL,0,0,0,NULL,3300000,NULL,28800,NULL,300,30,'cd072cd89f62','[]','{}',1757496600,NULL,NULL,1757496600,1757502000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757496600,0,1757503146,'credits',1400,2,0,0,NULL);
INSERT INTO "leases" VALUES(25,'ec188efbd080e66e552f233a8c25166a','running','drained','','dl','{"profile": "whole", "course": "dl"}',NULL,NULL,'whole','whole','t4',14848,10000,NULL,NULL,1,0,0,NULL,1900000,NULL,28800,NULL,300,30,'ac4c09c2e7e3','[]','{}',1757500200,NULL,NULL,1757500200,1757502000,NULL,NULL,NULL,NULL,1757502270,'staff','Its card is being drained.',NULL,NULL,NULL,NULL,0,NULL,NULL,1757500200,0,1757511569,'credits',NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(26,'cca74147f6be1f723405095c8a5006c1','ended','tutor','','dl','{"profile": "half", "course": "dl"}',NULL,NULL,'half','Moitié','a10',7424,5000,NULL,NULL,0,0,0,NULL,500000,NULL,28800,NULL,300,30,'62e6e282657c','[]','{}',1757500200,NULL,NULL,1757500200,1757500500,1757500500,1757500500,'user',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757500500,41666,NULL,NULL,NULL,0,0,0,150000);
INSERT INTO "leases" VALUES(27,'49a3e80e966e12778c1745a79a6a5f92','running','timed','','dl','{"profile": "timed", "course": "dl"}',NULL,NULL,'timed','timed','t4',1024,689,NULL,NULL,0,0,0,NULL,100000,NULL,3600,NULL,300,30,'cd072cd89f62','[]','{}',1757500200,NULL,NULL,1757500200,1757502000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757500200,0,1757716200,'credits',NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(28,'cc45782198a6416d1775336d71eacd05','ended','lapsed','','dl','{"profile": "half", "course": "dl"}',NULL,NULL,'half','Moitié','a10',7424,5000,NULL,NULL,0,0,0,NULL,500000,NULL,28800,NULL,300,30,'62e6e282657c','[]',NULL,1757500200,1757500200,1757500800,NULL,NULL,1757500860,1757500860,'expired','Your slice was not taken in time.',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0,NULL,NULL,NULL,0,0,0,0);
INSERT INTO "leases" VALUES(29,'3dfabc08935ddd725129fb7c6288e1a5','running','claimer','','dl','{"profile": "half", "course": "dl"}','11af923d79fdef7c42930b33a81ad477',NULL,'half','Moitié','a10',7424,5000,NULL,NULL,0,0,0,NULL,500000,NULL,28800,NULL,300,30,'62e6e282657c','[]','{}',1757500201,1757500201,NULL,1757500860,1757502000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757500860,0,1757544060,'credits',NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(30,'d24bace4307bf3262f1205544a5308cc','held','held','','dl','{"profile": "half", "course": "dl"}',NULL,NULL,'half','Moitié','a10',7424,5000,NULL,NULL,0,0,0,NULL,500000,NULL,28800,NULL,300,30,'62e6e282657c','[]',NULL,1757500202,1757500202,1757502180,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0,NULL,NULL,NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(31,'fb3675b89cdeb3e60870e15c2fcd81b5','ended','gave-up','','dl','{"profile": "half", "course": "dl"}',NULL,NULL,'half','Moitié','a10',7424,5000,NULL,NULL,0,0,0,NULL,500000,NULL,28800,NULL,300,30,NULL,'[]',NULL,1757500203,1757500203,1757543403,NULL,NULL,1757500204,1757500204,'user',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0,NULL,NULL,NULL,0,0,0,0);
INSERT INTO "leases" VALUES(32,'215663abc1f254b8adc0da7a16febaa0','waiting','first','','dl','{"profile": "half", "course": "dl"}',NULL,NULL,'half','Moitié','a10',7424,5000,NULL,NULL,0,0,0,NULL,500000,NULL,28800,NULL,300,30,NULL,'[]',NULL,1757500860,1757500860,1757544060,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0,NULL,NULL,NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(33,'09e469e6ec62b2c82648ee38e07405eb','waiting','second','','dl','{"profile": "half", "course": "dl"}',NULL,NULL,'half','Moitié','a10',7424,5000,NULL,NULL,0,0,0,NULL,500000,NULL,28800,NULL,300,30,NULL,'[]',NULL,1757500861,1757500861,1757544061,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0,NULL,NULL,NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(34,'b306d1a8e5eeac76148b2758d7ab7928','waiting','urgent','','dl','{"profile": "half", "priority": true, "course": "dl"}',NULL,NULL,'half','Moitié','a10',7424,5000,NULL,NULL,0,1,0,NULL,750000,NULL,28800,NULL,300,30,NULL,'[]',NULL,1757501880,1757500080,1757545080,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0,NULL,NULL,NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(35,'aef9c00b8a64c1b9d450fe4aec4f217b','held','late','','vision','{"profile": "seat", "course": "vision"}',NULL,4,'seat','seat','l4',1856,1250,NULL,NULL,0,0,0,NULL,0,NULL,NULL,NULL,300,30,'3a5e484228f7','[]',NULL,1757501955,0,1757505555,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0,NULL,NULL,NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(36,'864a7a50b48d73f1d67e55fd642bfa42','ended','own-window','','vision','{"profile": "seat", "course": "vision"}',NULL,5,'seat','seat','l4',1856,1250,NULL,NULL,0,0,0,NULL,0,NULL,NULL,NULL,300,30,'3a5e484228f7','[]',NULL,1757501955,0,1757505555,NULL,NULL,1757501955,1757501955,'lab_end','It was moved to a later time.',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0,NULL,NULL,NULL,0,0,0,0);
INSERT INTO "leases" VALUES(37,'3c49d76fcfc6e62585940927468ff53d','running','seated','','vision','{"profile": "seat", "course": "vision"}','b341facdff0ac0f1a425799aa905d750',6,'seat','seat','l4',1856,1250,NULL,NULL,0,0,0,NULL,0,NULL,NULL,NULL,300,30,'3a5e484228f7','[]','{}',1757501955,0,NULL,1757501960,1757502000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757505555,'lab_end',NULL,NULL,0,NULL,NULL,1757501960,0,NULL,NULL,NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(38,'adf20806e521460637176e84d977e993','running','seated2','','vision','{"profile": "seat", "course": "vision"}','5b7c709acb175a5afb82860deabca8d0',7,'seat','seat','l4',1856,1250,NULL,NULL,0,0,0,NULL,0,NULL,NULL,NULL,300,30,'3a5e484228f7','[]','{}',1757501955,0,NULL,1757501960,1757502000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757505555,'lab_end',NULL,NULL,0,NULL,NULL,1757501960,0,NULL,NULL,NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(39,'6b5f5241f323ca74d344749096fd35d0','ended','stepped-out','','vision','{"profile": "seat", "course": "vision"}','1d878f9f9cdf5a865306f3f515166570',8,'seat','seat','l4',1856,1250,NULL,NULL,0,0,0,NULL,0,NULL,NULL,NULL,300,30,'3a5e484228f7','[]','{}',1757501955,0,NULL,1757501960,1757501970,1757501970,1757501970,'user',NULL,NULL,NULL,NULL,1757505555,'lab_end',NULL,NULL,0,NULL,NULL,1757501970,0,NULL,NULL,NULL,0,0,0,7500);
INSERT INTO "leases" VALUES(40,'7e1ea9c573581a81467437419466e472','running','waited','','vision','{"profile": "seat", "course": "vision"}','b490b6081dfc83524562be7fbb42e0b2',9,'seat','seat','l4',1856,1250,NULL,NULL,0,0,0,NULL,0,NULL,NULL,NULL,300,30,'3a5e484228f7','[]','{}',1757501955,0,NULL,1757502000,1757502000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757505555,'lab_end',NULL,NULL,0,NULL,NULL,1757502000,0,NULL,NULL,NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(41,'55d44936a1515607964a870c7c879b74','waiting','stepped-out','','vision','{"profile": "seat", "course": "vision"}',NULL,8,'seat','seat','l4',1856,1250,NULL,NULL,0,0,0,NULL,0,NULL,NULL,NULL,300,30,NULL,'[]',NULL,1757501970,0,1757505555,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0,NULL,NULL,NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(42,'0426465e3e37952d30bcab0ed8570102','starting','starting','','dl','{"profile": "small", "course": "dl"}',NULL,NULL,'small','small','t4',1024,500,NULL,NULL,0,0,0,NULL,370000,NULL,28800,NULL,300,30,'cd072cd89f62','[]',NULL,1757501970,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0,NULL,NULL,NULL,0,0,0,NULL);
CREATE TABLE members (
	course_id TEXT NOT NULL, 
	user TEXT NOT NULL, 
	role TEXT NOT NULL, 
	sections JSON NOT NULL, 
	source TEXT NOT NULL, 
	dropped BOOLEAN NOT NULL, 
	CONSTRAINT pk_members PRIMARY KEY (course_id, user), 
	CONSTRAINT fk_members_course_id FOREIGN KEY(course_id) REFERENCES courses (id)
);
INSERT INTO "members" VALUES('dl','tutor','assistant','[]','settings',0);
INSERT INTO "members" VALUES('dl','prof','instructor','[]','settings',0);
INSERT INTO "members" VALUES('dl','zoë','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','李雷','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','free','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','warned','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','drained','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','job','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','starting','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','changing','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','nearly-broke','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','broke','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','timed','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','unlucky','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','dropped','student','[]','staff',1);
INSERT INTO "members" VALUES('dl','lapsed','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','claimer','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','held','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','urgent','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','first','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','second','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','gave-up','student','[]','staff',0);
INSERT INTO "members" VALUES('dl','restarted','student','["\u00dcbung B"]','staff',0);
INSERT INTO "members" VALUES('dl','classmate','student','["\u00dcbung B"]','staff',0);
INSERT INTO "members" VALUES('vision','late','student','["A"]','staff',0);
INSERT INTO "members" VALUES('vision','seated','student','["A"]','staff',0);
INSERT INTO "members" VALUES('vision','seated2','student','["A"]','staff',0);
INSERT INTO "members" VALUES('vision','stepped-out','student','["A"]','staff',0);
INSERT INTO "members" VALUES('vision','waited','student','["A"]','staff',0);
INSERT INTO "members" VALUES('vision','own-window','student','["A"]','staff',0);
INSERT INTO "members" VALUES('vision','in-the-way','student','[]','staff',0);
INSERT INTO "members" VALUES('vision','zoë','student','[]','staff',0);
INSERT INTO "members" VALUES('tiny','over-budget','student','[]','staff',0);
CREATE TABLE seats (
	id INTEGER NOT NULL, 
	lab_id INTEGER NOT NULL, 
	user TEXT NOT NULL, 
	listed BOOLEAN NOT NULL, 
	own_length_s BIGINT, 
	own_start_at BIGINT, 
	ready_at BIGINT, 
	warm_since BIGINT, 
	charged_until BIGINT, 
	asked_at BIGINT, 
	left_at BIGINT, 
	absent BOOLEAN NOT NULL, 
	failure TEXT, 
	attempts BIGINT NOT NULL, 
	retry_at BIGINT NOT NULL, 
	CONSTRAINT pk_seats PRIMARY KEY (id), 
	CONSTRAINT fk_seats_lab_id FOREIGN KEY(lab_id) REFERENCES labs (id)
);
INSERT INTO "seats" VALUES(1,1,'classmate',1,NULL,NULL,1757489160,NULL,1757493000,NULL,NULL,0,NULL,0,0);
INSERT INTO "seats" VALUES(2,1,'restarted',1,NULL,NULL,1757489160,NULL,1757493000,NULL,NULL,0,NULL,0,0);
INSERT INTO "seats" VALUES(3,1,'tutor',1,NULL,NULL,1757489160,NULL,1757493000,NULL,NULL,0,NULL,0,0);
INSERT INTO "seats" VALUES(4,4,'late',1,NULL,NULL,NULL,NULL,NULL,1757501960,NULL,0,NULL,0,0);
INSERT INTO "seats" VALUES(5,4,'own-window',1,2400,1757511000,NULL,NULL,NULL,NULL,NULL,0,NULL,0,0);
INSERT INTO "seats" VALUES(6,4,'seated',1,NULL,NULL,1757501960,NULL,1757505555,NULL,NULL,0,NULL,0,0);
INSERT INTO "seats" VALUES(7,4,'seated2',1,NULL,NULL,1757501960,NULL,1757505555,NULL,NULL,0,NULL,0,0);
INSERT INTO "seats" VALUES(8,4,'stepped-out',1,NULL,NULL,1757501960,NULL,1757505555,NULL,1757501970,0,NULL,0,0);
INSERT INTO "seats" VALUES(9,4,'waited',1,NULL,NULL,1757502000,NULL,NULL,NULL,NULL,0,NULL,0,0);
CREATE INDEX ix_alerts_cleared_at ON alerts (cleared_at);
CREATE INDEX ix_cards_gone_at ON cards (gone_at);
CREATE INDEX ix_cards_state ON cards (state);
CREATE INDEX ix_courses_due_at ON courses (due_at);
CREATE INDEX ix_entries_counts_at ON entries (counts_at);
CREATE INDEX ix_entries_course_id_expires_at ON entries (course_id, expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX ix_entries_course_id_user_counts_at ON entries (course_id, user, counts_at);
CREATE INDEX ix_entries_grant_id ON entries (grant_id) WHERE grant_id IS NOT NULL;
CREATE INDEX ix_entries_lease_id ON entries (lease_id);
CREATE INDEX ix_entries_seat_id ON entries (seat_id) WHERE seat_id IS NOT NULL;
CREATE INDEX ix_labs_closed_at_opens_at ON labs (closed_at, opens_at);
CREATE INDEX ix_labs_course_id ON labs (course_id);
CREATE INDEX ix_leases_claimed_by ON leases (claimed_by) WHERE claimed_by IS NOT NULL;
CREATE INDEX ix_leases_course_id_ready_at ON leases (course_id, ready_at);
CREATE INDEX ix_leases_lab_stop_at ON leases (lab_stop_at) WHERE lab_stop_at IS NOT NULL;
CREATE INDEX ix_leases_restart_by ON leases (restart_by) WHERE restart_by IS NOT NULL;
CREATE INDEX ix_leases_saved_ms ON leases (saved_ms);
CREATE INDEX ix_leases_seat_id ON leases (seat_id) WHERE seat_id IS NOT NULL;
CREATE INDEX ix_leases_state_card_id ON leases (state, card_id);
CREATE INDEX ix_leases_state_course_id ON leases (state, course_id);
CREATE INDEX ix_leases_stopped_at ON leases (stopped_at);
CREATE INDEX ix_leases_user_number ON leases (user, number);
CREATE INDEX ix_leases_user_state ON leases (user, state);
CREATE INDEX ix_members_user ON members (user);
CREATE UNIQUE INDEX ix_seats_lab_id_user ON seats (lab_id, user);
CREATE INDEX ix_seats_user ON seats (user);
COMMIT;
